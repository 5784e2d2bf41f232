// Helpers for all parts of the report. Text from the trace is only put into text nodes or drawn, never parsed as HTML.
"use strict";

// In a page that `opscope view` serves, this is replaced when the server has the report.
let report = JSON.parse(document.getElementById("data").textContent);
const isServed = Boolean(report.is_served);
const PARTS = ["compute", "communication", "copies", "idle"];
const FONT = `12px ${getComputedStyle(document.body).fontFamily}`;

const $ = (selector) => document.querySelector(selector);
const theme = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const largest = (items, value) => items.reduce((most, item) => Math.max(most, value(item)), 0);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function swatch(color) {
  const node = element("span", "swatch");
  node.style.background = color;
  return node;
}

function scaled(value, units, factor) {
  let unit = 0;
  for (; unit + 1 < units.length && Math.abs(value) >= factor - 0.5; unit++) value /= factor;
  const digits = unit === 0 || Math.abs(value) >= 99.95 ? 0 : Math.abs(value) >= 9.995 ? 1 : 2;
  return `${value.toFixed(digits)} ${units[unit]}`;
}

const duration = (ns) => scaled(ns, ["ns", "µs", "ms", "s"], 1000);
const size = (bytes) => scaled(bytes, ["B", "KiB", "MiB", "GiB", "TiB"], 1024);
const count = (number) => number.toLocaleString("en");
const share = (part, whole) => `${((100 * part) / (whole || 1)).toFixed(1)}%`;

// Returns round values between `low` and `high` for an axis, at most about `most` of them, and their spacing.
function ticks(low, high, most) {
  const rough = Math.max((high - low) / Math.max(most, 1), 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((times) => times * power >= rough) * power;
  const first = Math.ceil(low / step);
  const values = Array.from({ length: clamp(Math.floor(high / step) - first + 1, 0, 100) }, (_, at) => (first + at) * step);
  return { step, values };
}

// Formats a tick's time with enough digits to tell it from the next tick.
function tickLabel(ns, step, highest) {
  const [unit, factor] = [["s", 1e9], ["ms", 1e6], ["µs", 1e3]].find(([, it]) => highest >= it) ?? ["ns", 1];
  return `${(ns / factor).toFixed(Math.max(0, Math.ceil(Math.log10(factor / step))))} ${unit}`;
}

// A span's category decides its hue, and its name decides the shade.
const HUES = { cpu_op: 218, user_annotation: 42, gpu_user_annotation: 42, kernel: 140, device_op: 140, gpu_memcpy: 178,
  gpu_memset: 178, cuda_runtime: 325, cuda_driver: 325, cuda_sync: 5, gc: 5, python_function: 85, module: 24 };

function colorOf(name, category) {
  let hash = 0;
  for (let at = 0; at < name.length; at++) hash = (hash * 31 + name.charCodeAt(at)) % 9973;
  const hue = /^(nccl|gloo|c10d)/.test(name) ? 278 : HUES[category];
  return `hsl(${(hue ?? 220) + (hash % 25) - 12} ${hue === undefined ? 8 : 72}% ${72 + (hash % 11)}%)`;
}

// Clears a canvas, and sizes it for the screen's pixels.
function surface(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = FONT;
  pen.textBaseline = "middle";
  return { pen, width, height };
}

function showTip(event, text) {
  const tip = $("#tip");
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  tip.style.left = "0";
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.max(0, Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4))}px`;
}

function setTip(node, textAt) {
  node.onmousemove = (event) => showTip(event, textAt(event));
  node.onmouseleave = (event) => showTip(event, "");
}

// Fills `bar` with a button for each title. It presses the one that was pressed before, or else the first.
function setTabs(bar, titles, choose) {
  const before = bar.querySelector("[aria-pressed=true]")?.textContent;
  const buttons = titles.map((title) => element("button", "", title));
  buttons.forEach((button, index) => {
    button.onclick = () => {
      for (const other of buttons) other.setAttribute("aria-pressed", other === button);
      choose(index);
    };
  });
  bar.replaceChildren(...buttons);
  buttons[Math.max(titles.indexOf(before), 0)]?.onclick();
}
