// Helpers for the other scripts, which html.py joins to this one.
// Text enters the page only as text nodes, so nothing of the user's is ever read as markup.
"use strict";

const THREAD_COLOURS = 5;
const COPIED_MILLISECONDS = 2000;

/** An element from "tag.class.class" and its children. Absent children are skipped. */
function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

function counted(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

function colour(thread) {
  return `thread-${thread % THREAD_COLOURS}`;
}

function checkbox(label, onChange) {
  const box = Object.assign(make("input"), { type: "checkbox" });
  box.onchange = () => onChange(box.checked);
  return make("label.quiet", box, ` ${label}`);
}

/** A line of text with a button that copies it. */
function copyable(text, label) {
  const line = make("pre", text);
  const button = make("button", label);
  button.ariaLive = "polite";
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      // A page that is served over plain HTTP has no clipboard.
      getSelection().selectAllChildren(line);
      button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
    }
    setTimeout(() => { button.textContent = label; }, COPIED_MILLISECONDS);
  };
  return make("div.copyable", line, button);
}

/** The data that html.py has packed into an element. */
function unpack(element) {
  const bytes = Uint8Array.from(atob(element.dataset.packed), (letter) => letter.charCodeAt(0));
  const json = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(json).json();
}
