// The steps of a finding, with time running down the page.

// A lane that is narrower than this breaks the names of variables across lines.
const MIN_LANE_PIXELS = 120;
const ROLE_NAMES = { switch: "switch", access: "race", wait: "stuck", failure: "fails" };
const KEY_MOVES = {
  ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1, Home: -Infinity, End: Infinity,
};

class Timeline {
  constructor(view) {
    this.view = view;
    this.all = view.data.steps.map(([index, thread, deed, place, role, number]) => (
      { index, thread, deed, place, role, number }));
    const key = this.all.filter((step) => step.number || step.role === "wait");
    this.key = key.length ? key : this.all;
    this.shown = this.key;
    this.listed = null;
    this.lanes = make("div.lanes");
    this.lanes.onkeydown = (event) => this.move(event);
  }

  draw() {
    if (!this.all.length) return null;
    const heading = make("div.heading", make("h3", "What happens"));
    if (this.key.length < this.all.length) {
      const { totalSteps } = this.view.data;
      const label = this.all.length >= totalSteps
        ? `Show all ${counted(this.all.length, "step")}`
        : `Show ${this.all.length} of the run's ${counted(totalSteps, "step")}`;
      heading.append(checkbox(label, (checked) => {
        this.shown = checked ? this.all : this.key;
        this.fill();
      }));
    }
    // The layout depends on the width, which is known only once the element is on the page.
    new ResizeObserver(() => {
      if (heading.clientWidth && this.isCrowded() !== this.listed) this.fill();
    }).observe(this.heading = heading);
    return [heading, this.lanes];
  }

  threads() {
    return [...new Set(this.shown.map((step) => step.thread))].sort((a, b) => a - b);
  }

  isCrowded() {
    return this.threads().length * MIN_LANE_PIXELS > this.heading.clientWidth;
  }

  /** Gives each thread a lane. Where those would not fit, each row names its thread instead. */
  fill() {
    const threads = this.threads();
    const listed = this.listed = this.isCrowded();
    const name = (tag, thread) => make(`${tag}.${colour(thread)}`, this.view.thread(thread).name);
    const cell = (thread, step) => make(`td.${colour(thread)}`, thread === step.thread && this.step(step));
    const titles = listed
      ? [make("th", "Thread"), make("th", "Step")]
      : threads.map((thread) => name("th", thread));
    const rows = this.shown.flatMap((step, position) => {
      const cells = listed
        ? [name("td.who", step.thread), cell(step.thread, step)]
        : threads.map((thread) => cell(thread, step));
      const row = make("tr", make("th", step.number && String(step.number)), cells);
      const skipped = position ? step.index - this.shown[position - 1].index - 1 : 0;
      if (skipped <= 0 || this.shown !== this.all) return [row];
      const gap = make("td.skip", `${counted(skipped, "step")} left out`);
      gap.colSpan = titles.length;
      return [make("tr", make("th"), gap), row];
    });
    this.lanes.classList.toggle("listed", listed);
    this.lanes.replaceChildren(
      make("table", make("thead", make("tr", make("th"), titles)), make("tbody", rows)));
    this.scrollToFailure();
  }

  scrollToFailure() {
    const { lanes } = this;
    const failure = lanes.querySelector(".is-failure, .is-wait")
      ?? [...lanes.querySelectorAll(".is-access")].pop();
    if (!failure) return;
    const below = failure.getBoundingClientRect().bottom - lanes.getBoundingClientRect().bottom;
    lanes.scrollTop += below + failure.offsetHeight / 2;
  }

  step(step) {
    const role = ROLE_NAMES[step.role];
    return this.view.button(`button.step.is-${step.role}`, step.place,
      role && make("span.role", role), step.deed, make("small", this.view.data.places[step.place].short));
  }

  move(event) {
    const steps = [...this.lanes.querySelectorAll(".step")];
    const position = steps.indexOf(event.target);
    // With Alt, the arrow keys are the browser's Back and Forward.
    if (position < 0 || !(event.key in KEY_MOVES) || event.altKey || event.metaKey) return;
    event.preventDefault();
    const next = steps[Math.max(0, Math.min(position + KEY_MOVES[event.key], steps.length - 1))];
    next.focus({ preventScroll: true });
    next.scrollIntoView({ block: "nearest" });
  }
}
