// Draws a finding when it is opened, from the data that html.py put on it.
// Text enters the page only as text nodes, so nothing of the user's is ever read as markup.
"use strict";

const THREAD_COLOURS = 5;
const CONTEXT_LINES = 6;
const ROWS_WITHOUT_SCROLLING = 20;
const ROLE_NAMES = { switch: "switch", access: "race", wait: "stuck", failure: "fails" };

/** An element from "tag.class.class" and its children. Absent children are skipped. */
function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.flat().filter(Boolean));
  return element;
}

function counted(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

class FindingView {
  constructor(data) {
    this.data = data;
    this.steps = data.steps.map(([index, thread, deed, place, role, key]) => (
      { index, thread, deed, place, role, key }));
    this.source = make("aside.source");
    this.lanes = make("div.lanes");
    this.selected = null;
  }

  draw() {
    const { data } = this;
    const story = make("div.story", this.timeline(), this.waits(), this.stacks());
    this.showSource(data.place);
    return make("div.account",
      data.conditions.length && make("p.callout", data.conditions.join(" ")),
      data.consequences.map(([id, summary]) => {
        const link = Object.assign(make("a", id), { href: `#${id}` });
        return make("p.callout", "It leads to ", link, `: ${summary}`);
      }),
      make("div.beside", story, this.source),
      data.input && [make("h3", "Input"), make("pre", data.input)],
      data.output && [make("h3", "The program's last output"), make("pre", data.output)],
      make("h3", "Run it again"), make("pre.command", data.command), make("p.quiet", data.facts));
  }

  timeline() {
    if (!this.steps.length) return null;
    const key = this.steps.filter((step) => step.key);
    const heading = make("div.heading", make("h3", "What happens"));
    if (key.length && key.length < this.steps.length) {
      const box = Object.assign(make("input"), { type: "checkbox" });
      box.onchange = () => this.drawLanes(box.checked ? this.steps : key);
      const whole = this.steps.length >= this.data.totalSteps;
      const scope = whole ? "all" : `${this.steps.length} of the run's`;
      const total = counted(whole ? this.steps.length : this.data.totalSteps, "step");
      heading.append(make("label.quiet", box, ` Show ${scope} ${total}`));
    }
    this.drawLanes(key.length ? key : this.steps);
    return [heading, this.lanes];
  }

  /** A column for each thread and a row for each step, so that time runs down the page. */
  drawLanes(steps) {
    const threads = [...new Set(steps.map((step) => step.thread))].sort((a, b) => a - b);
    const row = (first, cell) => make("tr", make("th", first),
      threads.map((thread) => make(`td.${this.colour(thread)}`, cell(thread))));
    const head = make("tr", make("th"),
      threads.map((thread) => make(`th.${this.colour(thread)}`, this.names(thread)[1])));
    for (const lane of [...head.cells].slice(1)) lane.style.width = `${100 / threads.length}%`;
    const rows = [];
    steps.forEach((step, position) => {
      const skipped = position ? step.index - steps[position - 1].index - 1 : 0;
      if (skipped > 0 && steps === this.steps) {
        const gap = Object.assign(make("td.skip", `${counted(skipped, "step")} left out`),
          { colSpan: threads.length });
        rows.push(make("tr", make("th"), gap));
      }
      rows.push(row(String(position + 1), (thread) => thread === step.thread && this.step(step)));
    });
    this.lanes.classList.toggle("long", rows.length > ROWS_WITHOUT_SCROLLING);
    this.lanes.replaceChildren(make("table", make("thead", head), make("tbody", rows)));
  }

  step(step) {
    const role = ROLE_NAMES[step.role];
    const [location] = this.data.places[step.place];
    return this.button(`button.step.is-${step.role}`, step.place,
      role && make("span.role", role), step.deed, make("small", location.split("/").pop()));
  }

  waits() {
    const { waits, ended } = this.data;
    if (!waits.length) return null;
    const items = waits.map((wait) => make(wait.culprit ? "li" : "li.quiet",
      make(`b.${this.colour(wait.thread)}`, this.names(wait.thread)[0]), ` ${wait.deed} `,
      this.link(wait.place),
      wait.obstacle && make("div", `${wait.obstacle} `,
        wait.holderPlace !== null && this.link(wait.holderPlace))));
    return [make("h3", "Where the threads are"), make("ul.waits", items), ended && make("p", ended)];
  }

  stacks() {
    const { stacks, places } = this.data;
    const frame = (entry) => typeof entry === "string"
      ? make("li.quiet", entry)
      : make("li", make("code", places[entry][1] || "?"), " ", this.link(entry));
    return stacks.length && [make("h3", "Stacks"), make("div.stacks", stacks.map((stack) =>
      make("div", make("h4", stack.title), make("ol", stack.frames.map(frame)))))];
  }

  link(place) {
    const [location] = this.data.places[place];
    return location && this.button("button.place", place, location);
  }

  /** A control that brings a place into the source pane. */
  button(selector, place, ...children) {
    const button = make(selector, children);
    button.onclick = button.onfocus = () => {
      this.selected?.classList.remove("selected");
      (this.selected = button).classList.add("selected");
      this.showSource(place);
    };
    return button;
  }

  showSource(place) {
    const [location, name, file, line] = this.data.places[place];
    const lines = this.data.sources[file] ?? {};
    const rows = [];
    if (line in lines) {
      let first = line;
      while (first > line - CONTEXT_LINES && first - 1 in lines) first--;
      for (let number = first; number <= line + CONTEXT_LINES && number in lines; number++) {
        rows.push(make(number === line ? "tr.here" : "tr",
          make("th", String(number)), make("td", lines[number])));
      }
    }
    this.source.replaceChildren(
      make("h4", make("code", location || "Unknown place"), name && make("span.quiet", ` in ${name}`)),
      rows.length ? make("table.code", rows) : make("p.quiet", "Its source was not at hand."));
  }

  names(thread) {
    return this.data.threads[thread] ?? [`T${thread}`, `T${thread}`];
  }

  colour(thread) {
    return `thread-${thread % THREAD_COLOURS}`;
  }
}

async function fill(finding) {
  const packed = finding.dataset.details;
  if (!finding.open || !packed) return;
  delete finding.dataset.details;
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  const json = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  finding.append(new FindingView(await new Response(json).json()).draw());
}

function open(finding) {
  finding.hidden = false;
  finding.open = true;
}

const findings = [...document.querySelectorAll(".finding")];
const linked = () => findings.find((finding) => `#${finding.id}` === location.hash);

for (const finding of findings) finding.addEventListener("toggle", () => fill(finding));
addEventListener("hashchange", () => linked() && open(linked()));
if (findings.length) open(linked() ?? findings[0]);

document.getElementById("filter")?.addEventListener("input", (event) => {
  const words = event.target.value.toLowerCase().split(/\s+/);
  for (const finding of findings) {
    const text = finding.firstElementChild.textContent.toLowerCase();
    finding.hidden = !words.every((word) => text.includes(word));
  }
  document.getElementById("no-match").hidden = findings.some((finding) => !finding.hidden);
});
