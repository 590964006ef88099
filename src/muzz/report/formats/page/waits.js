// A picture of a deadlock: threads in a ring, each with an arrow to what it waits for.

// More threads than this would overlap. The list below the picture has them all.
const MAX_GRAPH_THREADS = 10;
const GRAPH = { width: 620, radiusX: 235, nodeHeight: 30, letterWidth: 8.5, maxLetters: 24 };

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function clipped(text) {
  return text.length > GRAPH.maxLetters ? `${text.slice(0, GRAPH.maxLetters - 1)}…` : text;
}

/** The nodes by key, in the order in which they are drawn, and the arrows between them. */
function waitGraph(view) {
  const { waits } = view.data;
  const drawn = waits.slice(0, MAX_GRAPH_THREADS);
  const hidden = new Set(waits.slice(MAX_GRAPH_THREADS).map((wait) => wait.thread));
  const nodes = new Map();
  const node = (key, label, style) => nodes.get(key) ?? nodes.set(key, { label, style }).get(key);
  const thread = (number) => {
    const { label, ended } = view.thread(number);
    if (hidden.has(number)) return node("others", `${hidden.size} more`, "inert");
    return ended ? node(number, `${label} (ended)`, "inert") : node(number, label, colour(number));
  };
  const arrows = drawn.map((wait) => {
    const from = thread(wait.thread);
    if (wait.holder !== null) {
      const label = wait.variable || wait.action.replace(/^waits (to|for) /, "");
      return { from, to: thread(wait.holder), label, culprit: wait.culprit };
    }
    // No one thread is due to end this wait, so the arrow goes to the object itself.
    const object = wait.variable || wait.action.replace(/^waits (to|for) /, "");
    return { from, to: node(`object ${object}`, object, "inert"), label: "", culprit: wait.culprit };
  });
  // A long ring is closed through the threads that are not drawn.
  const closing = waits.find((wait) => wait.culprit && hidden.has(wait.thread) && nodes.has(wait.holder));
  if (closing) {
    arrows.push({ from: thread(closing.thread), to: thread(closing.holder), label: closing.variable, culprit: true });
  }
  return { nodes: [...nodes.values()], arrows };
}

/** Where the line from a node's centre towards a point leaves its box. */
function edgeOf(node, x, y) {
  const [dx, dy] = [x - node.x, y - node.y];
  const share = Math.min((node.width / 2 + 3) / Math.abs(dx), (GRAPH.nodeHeight / 2 + 3) / Math.abs(dy));
  return [node.x + dx * share, node.y + dy * share];
}

function drawArrow({ from, to, label, culprit }) {
  // Each arrow bends to its left, so that two between the same nodes stay apart.
  let control = [(from.x + to.x) / 2 + (to.y - from.y) / 7, (from.y + to.y) / 2 - (to.x - from.x) / 7];
  let [start, end] = [edgeOf(from, ...control), edgeOf(to, ...control)];
  if (from === to) {
    const top = from.y - GRAPH.nodeHeight / 2 - 2;
    [start, control, end] = [[from.x - 14, top], [from.x, top - 60], [from.x + 14, top]];
  }
  const [x, y] = [0, 1].map((axis) => (start[axis] + 2 * control[axis] + end[axis]) / 4);
  const angle = Math.atan2(end[1] - control[1], end[0] - control[0]) * 180 / Math.PI;
  return shape("g", { class: culprit ? "arrow culprit" : "arrow" },
    shape("path", { d: `M${start} Q${control} ${end}` }),
    shape("polygon", { points: "1,0 -9,4.5 -9,-4.5", transform: `translate(${end}) rotate(${angle})` }),
    shape("text", { x, y: from === to ? y - 10 : y }, clipped(label)));
}

function drawWaitGraph(view) {
  const { nodes, arrows } = waitGraph(view);
  const radiusY = nodes.length <= 2 ? 0 : 40 + 14 * nodes.length;
  const height = 2 * radiusY + 140;
  nodes.forEach((node, position) => {
    const angle = Math.PI + 2 * Math.PI * position / nodes.length;
    node.x = GRAPH.width / 2 + (nodes.length > 1 ? GRAPH.radiusX * Math.cos(angle) : 0);
    node.y = height / 2 + radiusY * Math.sin(angle);
    node.width = clipped(node.label).length * GRAPH.letterWidth + 24;
    node.x = Math.max(node.width / 2 + 2, Math.min(node.x, GRAPH.width - node.width / 2 - 2));
  });
  const boxes = nodes.map(({ x, y, width, label, style }) => shape("g", { class: `node ${style}` },
    shape("rect", { x: x - width / 2, y: y - GRAPH.nodeHeight / 2, width, height: GRAPH.nodeHeight, rx: 8 }),
    shape("text", { x, y }, clipped(label))));
  const told = arrows.map(({ from, to }) => `${from.label} waits for ${to.label}.`).join(" ");
  return shape("svg",
    { class: "graph", viewBox: `0 0 ${GRAPH.width} ${height}`, role: "img", "aria-label": told },
    ...arrows.map(drawArrow), ...boxes);
}
