// Keeps the page and its address in step, and draws what is opened.
// The address is `#TARGET?kind=...&file=...&words=...`, where TARGET is a finding or a section.

// By the number of a `Reach`: the class of a line, and its mark.
const REACHES = [["never", "never ran"], ["alone", "no threads"], ["ran", ""]];

const findings = [...document.querySelectorAll(".finding")];
const filters = document.getElementById("filters");
const drawings = new Map();

/** Draws a finding or a file the first time that it is opened. */
function drawn(details) {
  if (!drawings.has(details)) {
    drawings.set(details, unpack(details).then((data) => {
      details.append(details.matches(".finding") ? new FindingView(data).draw() : drawFile(data));
    }));
  }
  return drawings.get(details);
}

function drawFile({ rows, remark }) {
  return make("div", remark && make("p.callout", remark), make("table.code", rows.map(([number, text, reach]) => {
    const [style, mark] = REACHES[reach] ?? [];
    const row = make(style ? `tr.${style}` : "tr", make("th", String(number)), make("td", text),
      make("td", mark && make(`span.mark.${style}`, mark)));
    row.dataset.line = number;
    return row;
  })));
}

async function showLine({ file, line }) {
  const details = [...document.querySelectorAll(".covered")].find((each) => each.dataset.file === file);
  details.open = true;
  await drawn(details);
  const row = details.querySelector(`[data-line="${line}"]`) ?? details;
  row.tabIndex = -1;
  row.focus({ preventScroll: true });
  row.scrollIntoView({ block: "center" });
}

function readAddress() {
  const [target, ...query] = location.hash.slice(1).split("?");
  return { target, wanted: new URLSearchParams(query.join("?")) };
}

function writeAddress(target, { replace = false } = {}) {
  const query = new URLSearchParams([...(filters ? new FormData(filters) : [])].filter(([, value]) => value));
  const hash = `#${target}${String(query) && `?${query}`}`;
  if (hash !== location.hash) history[replace ? "replaceState" : "pushState"](null, "", hash);
  document.getElementById("unknown").hidden = true;
}

function applyFilters() {
  if (!filters) return;
  const { kind, file, words } = Object.fromEntries(new FormData(filters));
  const wanted = words.toLowerCase().split(/\s+/);
  for (const finding of findings) {
    const text = finding.firstElementChild.textContent.toLowerCase();
    finding.hidden = Boolean(kind && finding.dataset.kind !== kind)
      || Boolean(file && finding.dataset.file !== file)
      || !wanted.every((word) => text.includes(word));
  }
  const shown = findings.filter((finding) => !finding.hidden).length;
  document.getElementById("count").textContent = `${shown.toLocaleString("en")} of ${counted(findings.length, "finding")}`;
  document.getElementById("no-match").hidden = shown > 0;
}

async function followAddress() {
  const { target, wanted } = readAddress();
  for (const field of filters?.querySelectorAll("[name]") ?? []) {
    field.value = wanted.get(field.name) ?? "";
    if (field.selectedIndex < 0) field.value = "";
  }
  applyFilters();
  const element = document.getElementById(target);
  if (element?.hidden && findings.includes(element)) {
    filters.reset();
    applyFilters();
    writeAddress(target, { replace: true });
  }
  const unknown = document.getElementById("unknown");
  unknown.hidden = !target || Boolean(element);
  unknown.textContent = `This report has no finding ${target}. The link may be from another campaign.`;
  const finding = target ? element : findings.find((each) => !each.hidden);
  if (!element || findings.includes(element)) {
    for (const each of findings) each.open = each === finding;
    if (finding) await drawn(finding);
  }
  // The timeline gets its height in the first frame after it is drawn.
  requestAnimationFrame(() => setTimeout(() => (unknown.hidden ? element : unknown)?.scrollIntoView()));
}

for (const details of document.querySelectorAll("[data-packed]")) {
  details.addEventListener("toggle", () => details.open && drawn(details));
}

addEventListener("click", (event) => {
  const finding = event.target.closest(".finding > summary")?.parentElement;
  const link = event.target.closest("a[href^='#']");
  const gap = event.target.closest(".gaps [data-line]");
  // The click comes before the finding opens or closes.
  if (finding && !finding.open) writeAddress(finding.id);
  else if (finding?.id === readAddress().target) writeAddress("findings", { replace: true });
  if (link && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
    event.preventDefault();
    writeAddress(link.hash.slice(1));
    followAddress();
  }
  if (gap) showLine(gap.dataset);
});

filters?.addEventListener("submit", (event) => event.preventDefault());
filters?.addEventListener("input", (event) => {
  applyFilters();
  const { target, wanted } = readAddress();
  const stays = document.getElementById(target)?.hidden === false;
  // Typing makes one entry in the history, and not one for each letter.
  writeAddress(stays ? target : "findings", { replace: event.target.name === "words" && wanted.has("words") });
});

history.scrollRestoration = "manual";
addEventListener("popstate", followAddress);
followAddress();
