"""Frame times while a large skill is edited in Chromium. Run it with `make bench BENCH=builder`."""

import argparse
import itertools
import math
import os
import statistics

from benchmarks.rig import positive
from tests.builder.page import Builder, console_and_browser, middle

ROWS = 10
RECORD_FRAMES = """() => {
  const times = (window.frameTimes = []);
  const note = (time) => window.frameTimes === times && times.push(time) && requestAnimationFrame(note);
  requestAnimationFrame(note);
}"""


def large_skill(size):
    """Inputs, then columns of calculators that each take two of the column before, then outputs."""
    columns = size // ROWS
    blocks, links = [], []
    for column in range(columns):
        kind = "input" if column == 0 else "output" if column == columns - 1 else "calculator"
        ports = {"input": [], "output": ["value"], "calculator": ["a", "b"]}[kind]
        for row in range(ROWS):
            block_id = f"b{column}-{row}"
            position = {"x": column * 260, "y": row * 170}
            blocks.append({"id": block_id, "type": kind, "name": block_id, "position": position})
            for shift, port in enumerate(ports):
                source = f"b{column - 1}-{(row + shift) % ROWS}.{'value' if column == 1 else 'result'}"
                links.append({"from": source, "to": f"{block_id}.{port}"})
    return {"version": 1, "name": "large", "blocks": blocks, "links": links}


def gestures(builder, target, steps):
    mouse, keyboard = builder.page.mouse, builder.page.keyboard

    def circle(start):
        mouse.move(*start)
        mouse.down()
        for step in range(steps):
            mouse.move(start[0] + 80 * math.sin(step / 8), start[1] + 80 - 80 * math.cos(step / 8))
        keyboard.press("Escape")  # so that the next gesture finds the same graph
        mouse.up()

    def zoom():
        mouse.move(*builder.spot(400, 300))
        keyboard.down("Control")
        for step in range(steps):
            mouse.wheel(0, 8 if step % 20 < 10 else -8)
        keyboard.up("Control")

    def type_label():
        builder.canvas.focus()
        builder.block(target).locator(".head").click()
        builder.field("Label").fill("")
        keyboard.type("x" * steps, delay=60)

    def pan():
        mouse.move(*builder.spot(400, 300))
        for step in range(steps):
            mouse.wheel(10 if step % 20 < 10 else -10, 0)

    yield "Drag a block", lambda: circle(middle(builder.block(target).locator(".head")))
    if builder.port(f"{target}.result", "outputs").is_visible():
        yield "Draw a link", lambda: circle(middle(builder.port(f"{target}.result", "outputs")))
    yield "Pan", pan
    yield "Zoom", zoom
    yield "Type in a form", type_label


def measure(builder, devtools, gesture, steps):
    """In milliseconds: the median, 95th percentile and longest frame, and the page's CPU time for each step."""

    def cpu_seconds():
        metrics = devtools.send("Performance.getMetrics")["metrics"]
        return {metric["name"]: metric["value"] for metric in metrics}["TaskDuration"]

    builder.page.evaluate(RECORD_FRAMES)
    before = cpu_seconds()
    gesture()
    cpu = cpu_seconds() - before
    times = builder.page.evaluate("() => { const times = frameTimes; frameTimes = null; return times; }")
    builder.settle()
    gaps = sorted(later - earlier for earlier, later in itertools.pairwise(times))
    return statistics.median(gaps), gaps[int(len(gaps) * 0.95)], gaps[-1], 1000 * cpu / steps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blocks", type=int, default=200, help=f"a multiple of {ROWS}")
    parser.add_argument("--steps", type=positive, default=48, help="pointer moves or keys in each gesture")
    options = parser.parse_args()
    if options.blocks < 3 * ROWS or options.blocks % ROWS:
        parser.error(f"--blocks must be a multiple of {ROWS}, and at least {3 * ROWS}: inputs, calculators and outputs")
    skill = large_skill(options.blocks)
    target = f"b{options.blocks // ROWS // 2}-{ROWS // 2}"
    with console_and_browser() as (console, visit):
        console.api.post("/agents/pip/workspaces/1/change", json={"skill": skill}).raise_for_status()
        builder = Builder(visit(console, "/builder?skill=1"))
        devtools = builder.page.context.new_cdp_session(builder.page)
        devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
        print("| Zoom | Gesture | Frame, median | 95th percentile | Longest | Main thread's CPU an event |")
        print("|---|---|---|---|---|---|")
        for presses in (0, 8):
            for _ in range(presses):
                builder.press("Zoom in")
            zoom = builder.page.locator(".zoom").inner_text()
            for name, gesture in gestures(builder, target, options.steps):
                figures = " | ".join(f"{ms:.1f} ms" for ms in measure(builder, devtools, gesture, options.steps))
                print(f"| {zoom} | {name} | {figures} |", flush=True)
        size = f"{len(skill['blocks'])} blocks, {len(skill['links'])} links"
        version = builder.page.context.browser.version
        print(f"\n{size}; Chromium {version}, no GPU; {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
