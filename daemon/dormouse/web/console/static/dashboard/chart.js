// Draws the balance and its two forecasts on one scale of time, with earnings and spending as bars beneath.

import { svg } from "../shared/dom.js";
import { clock, compact, date } from "./words.js";

const DAY = 86_400;
const MARGIN = { left: 40, right: 8, top: 22, bottom: 20 };
const BARS_SHARE = 0.27;
const LABEL_PIXELS = 84;

/**
 * @param {Chart} chart
 * @param {number} width
 * @param {number} height
 */
export function drawChart(chart, width, height) {
  const { periods, now, period_seconds: seconds } = chart;
  const begin = periods[0].start;
  const past = periods.length * seconds;
  const sleepAt = chart.planned.asleep_at;
  const ahead = sleepAt && sleepAt - now <= chart.reach_seconds ? Math.max(1.1 * (sleepAt - now), past / 6) : past / 4;
  const end = now + ahead;
  const balance = periods[periods.length - 1].balance_sats;
  const isAwake = balance >= chart.asleep_below_sats;

  /** @param {Forecast} forecast */
  function endOf(forecast) {
    // A rising line stops at double the balance, or it would flatten all the rest.
    const doubledAt = forecast.daily_loss_sats < 0 ? now - (balance / forecast.daily_loss_sats) * DAY : end;
    const at = Math.min(forecast.asleep_at ?? doubledAt, end);
    return [at, balance - (forecast.daily_loss_sats * (at - now)) / DAY];
  }

  const balances = [
    [begin, chart.opening_sats],
    ...periods.map((each) => [Math.min(each.start + seconds, now), each.balance_sats]),
  ];
  const ends = isAwake ? { planned: endOf(chart.planned), measured: endOf(chart.measured) } : {};
  const marks = scaleFor(
    Math.max(chart.asleep_below_sats, ...[...balances, ...Object.values(ends)].map(([, sats]) => sats)),
  );
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  const barsHeight = BARS_SHARE * height;
  const floor = bottom - barsHeight - 14;
  const x = between(begin, end, MARGIN.left, right);
  const y = between(0, marks[marks.length - 1], floor, MARGIN.top);
  /** @param {number[][]} points */
  const path = (points) => `M${points.map(([at, sats]) => `${x(at).toFixed(1)} ${y(sats).toFixed(1)}`).join("L")}`;

  const marker = svg("rect", {
    class: "marker",
    y: MARGIN.top,
    height: bottom - MARGIN.top,
    width: x(begin + seconds) - x(begin),
  });
  const element = svg(
    "svg",
    { width, height, "aria-hidden": "true" },
    svg("rect", { class: "future", x: x(now), y: MARGIN.top, width: right - x(now), height: bottom - MARGIN.top }),
    marker,
    marks.flatMap((sats) => [
      svg("path", { class: "rule", d: `M${MARGIN.left} ${y(sats)}H${right}` }),
      label(compact(sats), MARGIN.left - 6, y(sats) + 4, "end"),
    ]),
    timeLabels(chart, end, x, height - 4, right),
    bars(chart, x, bottom - barsHeight, bottom, right),
    svg("path", { class: "area", d: `${path(balances)}V${floor}H${MARGIN.left}z` }),
    svg("path", { class: "threshold", d: `M${MARGIN.left} ${y(chart.asleep_below_sats)}H${right}` }),
    Object.entries(ends).map(([kind, point]) =>
      svg("path", { class: `line ${kind}`, d: path([[now, balance], point]) }),
    ),
    svg("path", { class: "line balance", d: path(balances) }),
    svg("circle", { class: "dot balance", cx: x(now), cy: y(balance), r: 4 }),
    label(
      "now",
      x(now),
      MARGIN.top - 8,
      x(Math.min(sleepAt ?? end, end)) - x(now) < 1.5 * LABEL_PIXELS ? "end" : "middle",
    ),
    sleepAt && sleepAt <= end
      ? [
          svg("path", { class: "bedtime", d: `M${x(sleepAt)} ${MARGIN.top}V${floor}` }),
          svg("circle", { class: "dot planned", cx: x(sleepAt), cy: y(chart.asleep_below_sats), r: 4 }),
        ]
      : [],
    sleepAt !== null &&
      sleepLabel(
        sleepAt,
        now,
        Math.min(Math.max(x(sleepAt) + LABEL_PIXELS / 2, x(now) + 0.8 * LABEL_PIXELS), right),
        x(now),
        sleepAt > end,
      ),
  );
  return {
    element,
    /** @param {number} pixels from the left */
    periodAt: (pixels) => Math.floor((between(MARGIN.left, right, begin, end)(pixels) - begin) / seconds),
    /** @param {number} index of a period, or -1 */
    mark(index) {
      marker.setAttribute("visibility", index < 0 ? "hidden" : "visible");
      marker.setAttribute("x", String(x(begin + index * seconds)));
    },
  };
}

/**
 * @param {number} at
 * @param {number} now
 * @param {number} right
 * @param {number} nowPixels
 * @param {boolean} isBeyond the chart's edge
 */
function sleepLabel(at, now, right, nowPixels, isBeyond) {
  const when = (at - now < DAY / 2 ? clock : date)(at);
  const text = `${right - nowPixels > 1.3 * LABEL_PIXELS ? "asleep " : ""}${when}${isBeyond ? " →" : ""}`;
  return svg("text", { class: "asleep", x: right, y: MARGIN.top - 8, "text-anchor": "end" }, text);
}

/**
 * Earnings rise from a line and spending hangs from it, both on one scale.
 * @param {Chart} chart
 * @param {(at: number) => number} x
 * @param {number} top
 * @param {number} bottom
 * @param {number} right
 */
function bars({ periods, period_seconds: seconds }, x, top, bottom, right) {
  const most = Math.max(...periods.flatMap((each) => [each.earned_sats, each.spent_sats]));
  const middle = (top + bottom) / 2;
  const step = x(seconds) - x(0);
  const shapes = periods.flatMap((each) =>
    Object.entries({ earned: each.earned_sats, spent: each.spent_sats })
      .filter(([, sats]) => sats > 0)
      .map(([kind, sats]) => {
        const height = Math.max(1.5, (sats / most) * (middle - top));
        const y = kind === "earned" ? middle - height : middle;
        return svg("rect", {
          class: `bar ${kind}`,
          x: x(each.start) + 0.12 * step,
          y,
          width: 0.76 * step,
          height,
          rx: 1,
        });
      }),
  );
  const scale = [
    label(`+${compact(most)}`, MARGIN.left - 6, top + 10, "end"),
    label(`-${compact(most)}`, MARGIN.left - 6, bottom - 2, "end"),
  ];
  return [
    svg("path", { class: "rule", d: `M${MARGIN.left} ${middle}H${right}` }),
    ...shapes,
    ...(most > 0 ? scale : []),
  ];
}

/**
 * @param {Chart} chart
 * @param {number} end
 * @param {(at: number) => number} x
 * @param {number} y
 * @param {number} right
 */
function timeLabels(chart, end, x, y, right) {
  const steps = [600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, ...[1, 2, 4, 7, 14, 28].map((days) => days * DAY)];
  const step = steps.find((seconds) => x(seconds) - x(0) >= 0.75 * LABEL_PIXELS) ?? 56 * DAY;
  const offset = -60 * new Date().getTimezoneOffset();
  const labels = [];
  for (let at = Math.ceil((chart.periods[0].start + offset) / step) * step - offset; at < end; at += step) {
    // Named by its noon, which a change of the clocks cannot move to another day.
    const text = (at + offset) % DAY ? clock(at) : date(at + DAY / 2);
    if (x(at) < right - 20) labels.push(label(text, x(at), y, "middle"));
  }
  return labels;
}

/**
 * Round amounts from 0 to the first that is at least `most`.
 * @param {number} most
 */
function scaleFor(most) {
  const power = 10 ** Math.max(0, Math.floor(Math.log10(most / 4)));
  const step = power * ([1, 2, 5].find((factor) => 4 * factor * power >= most) ?? 10);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, index) => index * step);
}

/**
 * @param {number} from
 * @param {number} to
 * @param {number} onto
 * @param {number} ontoEnd
 * @returns {(value: number) => number}
 */
function between(from, to, onto, ontoEnd) {
  return (value) => onto + ((value - from) / (to - from)) * (ontoEnd - onto);
}

/**
 * @param {string} text
 * @param {number} x
 * @param {number} y
 * @param {string} anchor
 */
function label(text, x, y, anchor) {
  return svg("text", { x, y, "text-anchor": anchor }, text);
}
