// What the viewer's parts share: elements, numbers and ticks. Text only ever enters the page as text.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export function html(name, attributes = {}, ...children) {
  return filled(document.createElement(name), attributes, children);
}

// The namespace is taken from the drawing that the element is for.
export function shape(drawing, name, attributes = {}, ...children) {
  return drawing.appendChild(filled(document.createElementNS(drawing.namespaceURI, name), attributes, children));
}

export function digits(value, count) {
  if (value === 0) return "0";
  const size = Math.abs(value);
  if (size < 1e-4 || size >= 1e7) return value.toExponential(count - 1);
  return size >= 10 ** count - 0.5 ? value.toFixed(0) : value.toPrecision(count);
}

export function roundText(value) {
  const rounded = Number(value.toPrecision(4));
  return rounded !== 0 && Math.abs(rounded) < 1e-3 ? rounded.toExponential() : String(rounded);
}

export function ticksBetween(low, high, most) {
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = power * [1, 2, 5, 10, 20].find((factor) => (high - low) / (factor * power) <= most);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, n) => (first + n) * step);
}
