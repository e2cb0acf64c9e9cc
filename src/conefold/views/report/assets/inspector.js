// What is said of the region under the pointer.

const MOST_TERMS = 8; // a longer formula keeps only its largest terms
const LARGEST_TERMS = 4;
const MOST_FORMULAS = 5;
const LONGEST_NAME = 30; // of an axis, for it to be repeated
const MOST_SQUARES = 256; // units of one layer

/** `spot` has the cell, its region, and the coordinates `at` of the pointer. */
function describeSpot(spot, { drawing, model, tiling, layers }) {
  const { areas } = tiling.after(layers);
  const place = drawing.axes.every((axis) => axis.length <= LONGEST_NAME)
    ? drawing.axes.map((axis, k) => `${axis} = ${spot.texts[k]}`).join(", ")
    : `(${spot.texts.join(", ")})`;
  const parts = [
    make(
      "h3",
      `Region ${spot.region.toLocaleString("en-US")}${spot.isKept ? " (click again to let go)" : ""}`,
    ),
    make("p", "At ", place, ": ", make("strong", model.classes.names[tiling.winners[spot.cell]])),
    make(
      "p.quiet",
      `The region covers ${formatNumber(100 * areas[spot.region], 2)}% of the whole picture.`,
    ),
  ];
  if (!model.layers) return parts;

  const size = drawing.origin.length;
  const input = drawing.origin.map((start, i) =>
    spot.at.reduce((sum, along, k) => sum + along * drawing.directions[k * size + i], start),
  );
  const { logits, states } = evaluate(model.layers, input);
  parts.push(
    make("h3", model.head ? `Formula, before the ${model.head.replace("_", "-")}` : "Formula"),
  );
  if (layers < tiling.depth)
    parts.push(make("p.quiet", "Add all layers to get one formula for a region."));
  else parts.push(...formulas(model, logits, states));
  const patterns = model.bending
    .slice(0, layers)
    .map((index) => patternRow(index, states[index].pattern));
  return patterns.length
    ? [...parts, make("h3", "Pattern: the dark units are on"), ...patterns]
    : parts;
}

/** The outputs in their order; or if they are many, the leading ones. */
function formulas(model, logits, states) {
  const sign = model.decision === "max" ? 1 : -1;
  const ranked = [...logits.keys()].sort((a, b) => sign * (logits[b] - logits[a]));
  const shown = ranked.length <= MOST_FORMULAS ? [...logits.keys()] : ranked.slice(0, 2);
  const lines = shown.map((output) => {
    const sum = asSum(affineFormula(model.layers, states, output), model.inputs);
    const wins = output === ranked[0] && ranked.length > 1;
    return make(wins ? "p.formula.wins" : "p.formula", `${model.outputs[output]} = ${sum}`);
  });
  const rest = ranked.length - shown.length;
  return rest ? [...lines, make("p.quiet", `These two lead the other ${rest}.`)] : lines;
}

function asSum({ weights, constant }, names) {
  const used = [...weights.keys()].filter((i) => weights[i] !== 0);
  const bySize = (a, b) => Math.abs(weights[b]) - Math.abs(weights[a]);
  const shown = used.length <= MOST_TERMS ? used : used.sort(bySize).slice(0, LARGEST_TERMS);
  const signed = (value) => `${value < 0 ? "−" : "+"}\u00a0${formatNumber(Math.abs(value))}`;
  const terms = shown.map((i) => `${signed(weights[i])}·${names[i]}`);
  if (shown.length < used.length)
    terms.push(`+ (${counted(used.length - shown.length, "smaller weight")})`);
  return [...terms, signed(constant)].join(" ").replace(/^\+\s/, "").replace(/^−\s/, "−");
}

function patternRow(index, pattern) {
  const squares = make(
    "div",
    ...pattern.slice(0, MOST_SQUARES).map((isOn) => make(isOn ? "i.on" : "i")),
  );
  const tally = `${pattern.filter(Boolean).length} of ${counted(pattern.length, "unit")} on`;
  Object.assign(squares, { title: tally, role: "img", ariaLabel: tally });
  if (pattern.length > MOST_SQUARES) squares.append(make("p.quiet", `… ${tally}`));
  return make("div.pattern", make("span", `layer ${index}`), squares);
}
