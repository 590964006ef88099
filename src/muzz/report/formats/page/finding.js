// Draws one finding, from the data that html_finding.py gives.

const CONTEXT_LINES = 6;

class FindingView {
  constructor(data) {
    this.data = data;
    this.source = make("aside.source");
    this.selected = null;
  }

  draw() {
    const { data } = this;
    this.showSource(data.place);
    return make("div.account",
      data.conditions.length && make("p.callout", data.conditions.join(" ")),
      data.consequences.map(([id, summary]) => {
        const link = Object.assign(make("a", id), { href: `#${id}` });
        return make("p.callout", "It leads to ", link, `: ${summary}`);
      }),
      make("div.beside",
        make("div.timeline", new Timeline(this).draw()),
        this.source,
        make("div.rest", this.waits(), this.stacks())),
      data.input && [make("h3", "Input"), make("pre", data.input)],
      data.output && [make("h3", "The program's last output"), make("pre", data.output)],
      make("h3", "Run it again"), copyable(data.command, "Copy command"), make("p.quiet", data.facts),
      data.suppression && [make("p.quiet", data.howToAccept), copyable(data.suppression, "Copy suppression")],
      make("h3", "Share it"), copyable(new URL(`#${data.id}`, location).href, "Copy link"));
  }

  waits() {
    const { waits, ended, isDeadlock } = this.data;
    if (!waits.length) return null;
    const items = waits.map((wait) => make(wait.culprit ? "li" : "li.quiet",
      make(`b.${colour(wait.thread)}`, this.thread(wait.thread).label), ` ${wait.deed} `,
      this.link(wait.place),
      wait.obstacle && make("div", `${wait.obstacle} `,
        wait.holderPlace !== null && this.link(wait.holderPlace))));
    return [
      make("h3", isDeadlock ? "Who waits for whom" : "Where the threads are"),
      isDeadlock && drawWaitGraph(this), make("ul.waits", items), ended && make("p", ended),
    ];
  }

  stacks() {
    const { stacks } = this.data;
    return stacks.length && [make("h3", "Stacks"), make("div.stacks", stacks.map((each) => this.stack(each)))];
  }

  stack({ title, folded, frames, note }) {
    const frame = (entry) => typeof entry === "string"
      ? make("li.quiet", entry)
      : make("li", make("code", this.data.places[entry].name || "?"), " ", this.link(entry));
    const list = make("ol", folded.map(frame));
    const hidesFrames = folded.filter((entry) => typeof entry !== "string").length < frames.length;
    return make("div", make("h4", title), list, note && make("div.quiet", note),
      hidesFrames && checkbox(`Show all ${counted(frames.length, "frame")}`,
        (checked) => list.replaceChildren(...(checked ? frames : folded).map(frame))));
  }

  link(place) {
    const { location } = this.data.places[place];
    if (!location) return null;
    const button = this.button("button.place", place, location);
    // On a narrow screen the source pane may have scrolled out of sight.
    button.addEventListener("click", () => this.source.scrollIntoView({ block: "nearest" }));
    return button;
  }

  /** A control that brings a place into the source pane. */
  button(selector, place, ...children) {
    const button = make(selector, children);
    // A press of the mouse must not redraw the pane, or the button could move before the click.
    button.onfocus = () => button.matches(":focus-visible") && button.onclick();
    button.onclick = () => {
      this.selected?.classList.remove("selected");
      (this.selected = button).classList.add("selected");
      this.showSource(place);
    };
    return button;
  }

  showSource(place) {
    const { location, name, file, line } = this.data.places[place];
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

  thread(number) {
    const [label, name, ended] = this.data.threads[number] ?? [`T${number}`, `T${number}`, false];
    return { label, name, ended };
  }
}
