// Draws a frame and its outlines as SVG, in the frame's own pixels.

const TOOL_COLOURS = ["#50ff50", "#4690ff", "#ff6ee6", "#ffa23c"];
const GAUZE_COLOUR = "#3cebff";

export const colourOf = (label, index) =>
  label.isGauze ? GAUZE_COLOUR : TOOL_COLOURS[index % TOOL_COLOURS.length];

export function svg(tag, attributes = {}, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export function picture(index, [width, height]) {
  return svg("image", { href: `/frames/${index}`, width, height });
}

export function dot([x, y], radius, kind) {
  return svg("circle", { cx: x + 0.5, cy: y + 0.5, r: radius, class: kind });
}

/** A group for each label. `unit` is the size of a mark in the frame's pixels; 0 draws none. */
export function outlines(labels, unit, selected = null) {
  return labels.map((label, index) => {
    const group = svg(
      "g",
      { color: colourOf(label, index), class: index === selected ? "selected" : "" },
      svg("path", { d: label.path, class: "outline" }),
    );
    if (index === selected) {
      for (const [x, y, inside] of label.clicks) {
        group.append(dot([x, y], 0.7 * unit, inside ? "dot inside" : "dot outside"));
      }
    }
    if (label.tip && unit) {
      group.append(label.tipIsSet ? dot(label.tip, unit, "tip set") : dot(label.tip, 1.4 * unit, "tip"));
    }
    return group;
  });
}

export const wholeView = ([width, height]) => [0, 0, width, height];
