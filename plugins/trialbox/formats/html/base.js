'use strict';
// The run's data, and the one way in which anything gets onto the page: as elements and text.

const byId = id => document.getElementById(id);
const readData = id => JSON.parse(byId(`data-${id}`)?.textContent ?? 'null');

const STATUSES = ['passed', 'failed', 'ungraded', 'error'];
const summary = readData('summary');
const run = summary.runs[0];
const arms = summary.arms;
const hasCurve = summary.branch?.curve.length > 1;
const frictionTexts = readData('friction');
const tasks = readData('tasks').map(([id, ...tags]) => ({id, tags, trials: []}));
const trials = readData('trials').map(([id, task, arm, repeat, status, suspect, ...friction]) => ({
  id,
  task: tasks[task],
  arm,
  repeat,
  status: STATUSES[status],
  suspect: Boolean(suspect),
  friction,
}));
const trialsById = new Map(trials.map(trial => [trial.id, trial]));
for (const trial of trials) trial.task.trials.push(trial);

// The trials' records come after this script, so that the overview need not wait for them.
const pageLoaded = new Promise(resolve => document.addEventListener('DOMContentLoaded', resolve));

// Controls and bidirectional overrides could hide or reorder text, so they are spelled out.
function visible(text) {
  return String(text).replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g,
    character => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

// Children may be nested lists; null, undefined and false are none.
function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) element.append(child);
    else if (child != null && child !== false) element.append(visible(child));
  }
  return element;
}

// The page's policy forbids the style attribute, but not the style object.
function dress(element, {style, ...attributes}, children) {
  Object.assign(element.style, style);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element.addEventListener(name, value);
    else element.setAttribute(name, visible(value));
  }
  return fill(element, children);
}

const html = (name, attributes, ...children) =>
  dress(document.createElement(name), attributes, children);
const svg = (name, attributes, ...children) =>
  dress(document.createElementNS('http://www.w3.org/2000/svg', name), attributes, children);

const ARM_COLORS = 8;
const armStyle = arm => ({color: `var(--arm-${arm % ARM_COLORS})`});
const swatch = arm => html('span', {class: 'swatch', style: armStyle(arm)});
const armName = arm => [swatch(arm), arms[arm].label];
const note = (...children) => html('p', {class: 'note'}, children);
const aside = (...children) => html('p', {class: 'quiet'}, children);

// A search words the figures of every trial, and `toLocaleString` would make a new formatter for each.
const WHOLE = new Intl.NumberFormat('en-US');
const SHORT = new Intl.NumberFormat('en-US', {maximumSignificantDigits: 3});
const COMPACT = new Intl.NumberFormat('en-US', {maximumSignificantDigits: 3, notation: 'compact'});
const count = value => WHOLE.format(Math.round(value));
const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? '' : 's'}`;
const short = value => (value < 1000 ? SHORT : COMPACT).format(value);
const dollars = value => `$${value >= 0.1 && value < 10 ? value.toFixed(2) : short(value)}`;
const unabridged = value => value < 1000 ? SHORT.format(value) : count(value);
const seconds = value => `${unabridged(value)} s`;
// Only a share of exactly 0 or 1 is shown as that.
const percent = share =>
  share > 1e-8 && share < 0.005 ? '<1%' : share >= 0.995 && share < 1 - 1e-8 ? '>99%' : `${Math.round(share * 100)}%`;
const points = share => `${share > 0 ? '+' : ''}${Math.round(share * 100)}`;
const bytes = value => value < 1024 ? counted(value, 'byte') :
  value < 2 ** 20 ? `${unabridged(value / 1024)} KiB` : `${unabridged(value / 2 ** 20)} MiB`;

// A run may be someone else's, so a value in it may have any type.
const asText = value => typeof value === 'string' ? value : JSON.stringify(value, null, 2);
const asList = value => Array.isArray(value) ? value : [];
const dotted = parts => parts.filter(part => part != null).map(asText).join(' · ');

// Four decimal places, or four digits of a smaller number: 0.3 and not 0.30000000000000004.
const DECIMAL = new Intl.NumberFormat('en-US', {
  maximumFractionDigits: 4, maximumSignificantDigits: 4, roundingPriority: 'morePrecision', useGrouping: false,
});
const asFigure = value => typeof value === 'number' ? DECIMAL.format(value) : asText(value);

// A short text stays on one line. A long one wraps, and has a least width so that a narrow screen can't crush it.
const SHORT_CELL = 16;
function tableCell(name, attributes, content) {
  const cell = html(name, attributes, content);
  cell.classList.toggle('long', cell.textContent.length > SHORT_CELL);
  return cell;
}

// `rows` are lists of cells, the first being the header. `align` has an l or r for each column.
function table(rows, align) {
  const cells = (name, row) => html('tr', {},
    row.map((cell, column) => tableCell(name, {class: align[column]}, cell)));
  return html('div', {class: 'scroll'}, html('table', {},
    html('thead', {}, cells('th', rows[0])),
    html('tbody', {}, rows.slice(1).map(row => cells('td', row)))));
}
