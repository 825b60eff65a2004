// The chart's panel: its span, what it foretells, and reading it by pointer or arrow keys.

import { watch } from "../shared/api.js";
import { h, replace } from "../shared/dom.js";
import { drawChart } from "./chart.js";
import { card, rows, write } from "./parts.js";
import { date, exact, moment, rough, unit } from "./words.js";

const CHART_MS = 20_000; // and whenever the balance moves
const SPANS = ["Hour", "Day", "Week", "Month"];

/**
 * @param {Subject} subject
 * @returns {Panel}
 */
export function money(subject) {
  /** @type {Chart | undefined} */
  let chart;
  /** @type {Status} */
  let status;
  /** @type {ReturnType<typeof drawChart> | undefined} */
  let drawn;
  /** @type {ReturnType<typeof watch> | undefined} */
  let watching;
  let span = "";
  let marked = -1;
  let figures = "";

  const buttons = SPANS.map((name) => h("button", { onclick: () => choose(name.toLowerCase()) }, name));
  const keys = ["Balance", "Earned", "Spent"].map((name) => h("span", { class: `key ${name.toLowerCase()}` }, name));
  const legend = h("p", { class: "legend note" }, keys, h("span", { class: "key asleep" }, "Sleep line"));
  const reading = h("p", { class: "reading note", "aria-live": "polite" });
  const plot = h("div", {
    class: "plot",
    tabindex: 0,
    role: "group",
    "aria-label": "Chart of balance, earnings and spending. The arrow keys read each period.",
    onpointermove: point,
    onpointerdown: point,
    onpointerleave: (/** @type {PointerEvent} */ event) => event.pointerType === "mouse" && mark(-1),
    onblur: () => mark(-1),
    onkeydown,
  });
  const forecasts = h("ul", { class: "forecasts" });
  const showForecasts = rows(forecasts, (/** @type {string[]} */ [kind, outcome, condition]) =>
    h(
      "li",
      { class: `key ${kind}` },
      h("span", {}, h("strong", {}, outcome), " ", h("span", { class: "muted" }, condition)),
    ),
  );
  const sizes = new ResizeObserver(draw);
  sizes.observe(plot);

  /** @param {string} chosen */
  function choose(chosen) {
    span = chosen;
    watching?.refresh();
  }

  function draw() {
    if (!chart || !plot.clientWidth) return;
    drawn = drawChart(chart, plot.clientWidth, plot.clientHeight);
    replace(plot, drawn.element);
    mark(marked);
    showForecasts(foretell(chart, status));
    for (const button of buttons) button.ariaPressed = String(button.textContent.toLowerCase() === chart.span);
  }

  /** @param {number} index of a period, or -1 */
  function mark(index) {
    const period = chart?.periods[index];
    marked = period ? index : -1;
    drawn?.mark(marked);
    legend.hidden = Boolean(period);
    const amounts =
      period &&
      `balance ${exact(period.balance_sats)}, earned ${exact(period.earned_sats)}, spent ${exact(period.spent_sats)}`;
    write(reading, period ? `${(chart?.span === "month" ? date : moment)(period.start)}: ${amounts}` : "");
  }

  /** @param {PointerEvent} event */
  function point(event) {
    mark(drawn?.periodAt(event.clientX - plot.getBoundingClientRect().left) ?? -1);
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    const last = (chart?.periods.length ?? 0) - 1;
    const index = { ArrowLeft: marked < 0 ? last : marked - 1, ArrowRight: marked + 1, Home: 0, End: last }[event.key];
    if (index === undefined) return;
    event.preventDefault();
    mark(Math.max(0, Math.min(index, last)));
  }

  const spans = h("div", { class: "spans", role: "group", "aria-label": "Span" }, buttons);
  return {
    element: card("Money", spans, h("div", { class: "caption" }, legend, reading), plot, forecasts),
    show(agent) {
      status = agent.status;
      const before = figures;
      figures = [
        status.balance_sats,
        status.wallet_sats,
        status.owed_sats,
        status.daily_burn_sats,
        status.state,
      ].join();
      if (watching && figures !== before) watching.refresh();
      watching ??= watch(
        () => `${subject.path}/chart?utc_offset=${-60 * new Date().getTimezoneOffset()}${span && `&span=${span}`}`,
        (found) => {
          chart = found;
          draw();
        },
        { everyMs: CHART_MS },
      );
    },
    stop() {
      watching?.stop();
      sizes.disconnect();
    },
  };
}

/**
 * @param {Chart} chart
 * @param {Status} status
 */
function foretell({ planned, measured, now }, status) {
  if (status.sats_to_wake) {
    return [["asleep", "Asleep.", `It wakes with ${exact(status.sats_to_wake)} more ${unit(status)}.`]];
  }
  /** @param {Forecast} forecast */
  const outcome = ({ asleep_at: at }) =>
    at ? `Falls asleep ${(at - now < 2 * 86_400 ? moment : date)(at)}` : "Stays awake";
  const loss = measured.daily_loss_sats;
  const pace = loss ? `${loss > 0 ? "losing" : "gaining"} ${rough(Math.abs(loss))} a day` : "which breaks even";
  return [
    ["planned", outcome(planned), "if every heartbeat thinks and nothing comes in"],
    ["measured", outcome(measured), `at its recent pace, ${pace}`],
  ];
}
