// For a run that `trialbox branch` made: the chance of passing from each sampled step, along the original's transcript.

const CURVE_HEIGHT = 160;
const CURVE_LABELS_MAX = 12;
const WHOLE_RANGE = [0, 0.25, 0.5, 0.75, 1];
const branch = summary.branch;

const isLoss = point => point.step === branch.lost?.by;

function describePoint({rate, low, high, passed, trials: graded, diverged, errors}) {
  return [
    rate == null ? 'no trial counts' : `${percent(rate)} (${percent(low)} to ${percent(high)})`,
    graded > 0 && `${count(passed)} of ${count(graded)} passed`,
    diverged > 0 && `${count(diverged)} diverged`, errors > 0 && counted(errors, 'error'),
  ].filter(Boolean).join(' · ');
}

// A click on a point leads to its step.
function curveChart(items) {
  const known = branch.curve.filter(point => point.rate != null);
  const last = Math.max(branch.transcript.length, branch.curve.at(-1).step);
  const x = step => `${16 + 80 * (step - 1) / (last - 1)}%`, y = rate => 8 + CURVE_HEIGHT * (1 - rate);
  const labelEvery = Math.ceil(branch.curve.length / CURVE_LABELS_MAX);
  return svg('svg', {id: 'curve', height: CURVE_HEIGHT + 32, role: 'img', 'aria-label': 'Chance of passing, by step'},
    rateRules(WHOLE_RANGE, y),
    known.slice(1).map((point, before) => svg('line',
      {class: 'trend', x1: x(known[before].step), y1: y(known[before].rate), x2: x(point.step), y2: y(point.rate)})),
    known.map(point => svg('g',
      {class: isLoss(point) ? 'loss' : '', click: () => items.get(point.step).scrollIntoView({block: 'center'})},
      svg('title', {}, `Step ${point.step}: ${describePoint(point)}`),
      uprightInterval(x(point.step), y, point.rate, [point.low, point.high]))),
    branch.curve.filter((_, place) => place % labelEvery === 0).map(({step}) =>
      svg('text', {x: x(step), y: CURVE_HEIGHT + 24, 'text-anchor': 'middle'}, step)));
}

function pointItem(point) {
  const {step, rate: value, low, high} = point;
  return html('li', {class: `point${isLoss(point) ? ' loss' : ''}`},
    html('div', {}, html('b', {}, `From step ${step}: `), describePoint(point)),
    value != null && intervalPlot({value, interval: [low, high], title: describePoint(point)}, WHOLE_RANGE),
    html('div', {}, asList(point.ids).slice(0, CHIPS_A_CELL).map(id => trialsById.get(id)).filter(Boolean)
      .map(trial => chip(trial))));
}

function showBranch() {
  if (!branch) return;
  const {lost, transcript} = branch;
  const items = new Map(branch.curve.map(point => [point.step, pointItem(point)]));
  const inTranscript = new Set(transcript.map(step => step?.index));
  const isSuspected = index => index >= lost?.after && index < lost?.by;
  byId('branch').hidden = false;
  fill(byId('branch'),
    html('h2', {}, `Branches of trial ${asText(branch.trial)} of ${asText(branch.path)}`,
      html('small', {}, 'the chance of passing from a step, with its 95% interval')),
    sections.get('branch')?.lines.map(line => note(line)),
    hasCurve && curveChart(items),
    html('h3', {}, 'The original\'s steps', lost && ', with an outline where the chance falls most'),
    html('ol', {class: 'scroll', tabindex: 0},
      transcript.map(step => [items.get(step?.index), stepItem(step ?? {}, [], isSuspected(step?.index))]),
      [...items].filter(([step]) => !inTranscript.has(step)).map(([, item]) => item)));
}
