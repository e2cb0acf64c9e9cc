// Elements and numbers. Names come from a user's files, so they only ever become text nodes.

const MOST_KEYS = 24;
const FORMATS = []; // by number of digits; making one takes far longer than using it

/** An element such as make("p.quiet", "text", child). */
function make(kind, ...contents) {
  const [name, ...classes] = kind.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  element.append(...contents);
  return element;
}

function formatNumber(value, digits = 4) {
  const rounded = Number(value.toPrecision(digits)) + 0;
  const size = Math.abs(rounded);
  const isPlain = size === 0 || (size >= 1e-4 && size < 10 ** Math.max(6, digits));
  FORMATS[digits] ??= new Intl.NumberFormat("en-US", { maximumSignificantDigits: digits });
  const text = isPlain
    ? FORMATS[digits].format(rounded)
    : rounded.toExponential().replace("e+", "e");
  return text.replaceAll("-", "−");
}

function counted(count, noun) {
  return `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;
}

/** About `count` round numbers from `low` to `high`, each with its text. */
function ticksBetween(low, high, count) {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const digits = clamp(2 + Math.floor(Math.log10(Math.max(-low, high) / step)), 1, 17);
  const first = Math.ceil(low / step);
  const length = Math.min(Math.floor(high / step) - first + 1, 2 * count);
  return Array.from({ length }, (_, i) => (first + i) * step).map((value) => ({
    value,
    text: formatNumber(value, digits),
  }));
}

/** The entries of a key, cut short if they are many. */
function keyEntries(indices, entryOf) {
  const rest = indices.length - MOST_KEYS;
  const entries = indices.slice(0, MOST_KEYS).map(entryOf);
  return rest > 0 ? [...entries, make("span", `and ${rest} more`)] : entries;
}

function swatch(colour) {
  const patch = make("span.swatch");
  patch.style.background = asCss(colour);
  return patch;
}

function distinct(values) {
  return [...new Set(values)].sort((a, b) => a - b);
}
