// The effects, the arms' intervals, their differences, and cost against success.

const DOT_RADIUS = 3.5;
const CAP = 6; // half the length of the stroke at each end of an interval

// Round pass rates that take in all the intervals, so that narrow ones are not lost on an axis from 0 to 100%.
function rateTicks(intervals) {
  const [low, high] = [Math.min(...intervals.flat()) * 100, Math.max(...intervals.flat()) * 100];
  const step = [1, 2, 5, 10].find(size => size * 4 >= high - low) ?? 25;
  const first = Math.min(Math.floor(low / step), 100 / step - 1), last = Math.max(Math.ceil(high / step), first + 1);
  return Array.from({length: last - first + 1}, (_, index) => (first + index) * step / 100);
}

// Zero is in the middle, and the widest interval fits.
function differenceTicks(intervals) {
  const widest = Math.max(0, ...intervals.flat().map(Math.abs));
  const reach = [0.02, 0.04, 0.1, 0.2, 0.4, 0.6].find(limit => limit >= widest) ?? 1;
  return [-1, -0.5, 0, 0.5, 1].map(part => part * reach);
}

// An estimate and its interval on a line. The caps reach past the dot, so they show however near it they are.
function intervalPlot({value, interval, style, title}, ticks) {
  const place = at => `${100 * (at - ticks[0]) / (ticks.at(-1) - ticks[0])}%`;
  return svg('svg', {height: 30, role: 'img', style},
    svg('title', {}, title),
    ticks.map(tick => svg('line',
      {class: tick === 0 && ticks[0] < 0 ? 'zero' : 'rule', x1: place(tick), x2: place(tick), y2: '100%'})),
    svg('line', {class: 'span', x1: place(interval[0]), x2: place(interval[1]), y1: 15, y2: 15}),
    svg('circle', {cx: place(value), cy: 15, r: DOT_RADIUS}),
    interval.map(end => svg('line', {class: 'cap', x1: place(end), x2: place(end), y1: 15 - CAP, y2: 15 + CAP})));
}

// The same upright, for a chart whose `y` gives a rate's height.
function uprightInterval(x, y, value, [low, high]) {
  return svg('svg', {x},
    svg('line', {class: 'span', y1: y(low), y2: y(high)}),
    svg('circle', {cy: y(value), r: DOT_RADIUS}),
    [low, high].map(end => svg('line', {class: 'cap', x1: -CAP, x2: CAP, y1: y(end), y2: y(end)})));
}

// The horizontal rules of such a chart, with their rates.
function rateRules(ticks, y) {
  return ticks.map(rate => [
    svg('line', {class: 'rule', x1: 44, x2: '100%', y1: y(rate), y2: y(rate)}),
    svg('text', {x: 36, y: y(rate) + 4, 'text-anchor': 'end'}, percent(rate)),
  ]);
}

// Under a heading, three cells of the grid for each row, and the axis.
function forest([title, subtitle], rows, ticksFor, wording) {
  const intervals = rows.map(row => row.interval).filter(Boolean);
  if (!intervals.length) return null;
  const ticks = ticksFor(intervals);
  return [
    html('h2', {}, title, html('small', {}, subtitle)),
    rows.map(row => [
      html('span', {class: 'name'}, row.name),
      row.interval ? intervalPlot(row, ticks) : html('span', {class: 'quiet'}, 'not graded'),
      html('b', {}, row.text, [row.title, ...row.notes ?? []].map(line => html('small', {class: 'quiet'}, line))),
    ]),
    svg('svg', {class: 'axis', height: 20, 'aria-hidden': true}, ticks.map((tick, place) =>
      svg('text', {x: `${100 * place / (ticks.length - 1)}%`, y: 14, 'text-anchor': 'middle'}, wording(tick)))),
  ];
}

// The figures are worded as in the tables.
function rateRow({pass_rate: value, interval}, arm) {
  const stricter = [['with_errors', 'Errors as failures'], ['without_suspects', 'Without suspects']];
  const isHighest = value != null && summary.best != null && arms[summary.best.arm].pass_rate - value < 1e-9;
  return {
    value, interval, style: armStyle(arm),
    name: [armName(arm), isHighest && [' ', html('span', {class: 'tag'}, 'highest')]],
    text: cellOf('arms', arm, 'Pass rate'), title: cellOf('arms', arm, '95% interval'),
    notes: stricter.filter(([key]) => arms[arm][key].pass_rate !== value)
      .map(([, heading]) => `${heading}: ${cellOf('arms', arm, heading)}`),
  };
}

// `id` names both the list in the summary and its table.
function differenceRows(id) {
  return asList(summary[id]).map(({arm, label, baseline_label: baseline, difference: value, interval}, row) => ({
    value, interval, style: arm == null ? {color: 'var(--text)'} : armStyle(arm),
    name: [arm != null && swatch(arm), label, html('small', {class: 'quiet'}, `against ${baseline}`)],
    text: cellOf(id, row, 'Points'), title: cellOf(id, row, '95% interval'),
  }));
}

function intervalChart() {
  return html('section', {id: 'intervals'}, html('div', {class: 'forest'},
    forest(['Effects', 'in points, each pooled over the other factors'], differenceRows('effects'),
      differenceTicks, points),
    forest(['Pass rate', 'with its 95% interval'], arms.map(rateRow), rateTicks, percent),
    forest(['Differences', 'in points'], differenceRows('comparisons'), differenceTicks, points)));
}

function ticksUpTo(highest) {
  const power = 10 ** Math.floor(Math.log10(highest / 4));
  const step = [1, 2, 5, 10].map(factor => factor * power).find(size => size * 4 >= highest);
  return Array.from({length: Math.ceil(highest / step) + 1}, (_, index) => index * step);
}

// Money if every arm's is known, else tokens, else time.
function costChart() {
  const graded = [...arms.keys()].filter(arm => arms[arm].interval);
  const use = [
    {key: 'cost', title: 'Cost', wording: dollars},
    {key: 'tokens', title: 'Tokens', wording: short},
    {key: 'seconds', title: 'Time', wording: seconds},
  ].find(({key}) => graded.every(arm => arms[arm][key].per_trial != null) &&
    graded.some(arm => arms[arm][key].per_trial > 0));
  if (!use) return null;
  const spent = arm => arms[arm][use.key].per_trial;
  const ticks = ticksUpTo(1.05 * Math.max(...graded.map(spent)));
  const rates = rateTicks(graded.map(arm => arms[arm].interval));
  const height = Math.min(Math.max(60 * arms.length, 160), 320);
  const x = value => `${16 + 80 * value / ticks.at(-1)}%`;
  const y = rate => 8 + height * (rates.at(-1) - rate) / (rates.at(-1) - rates[0]);
  const dot = arm => svg('g', {style: armStyle(arm)},
    svg('title', {}, `${arms[arm].label}: ${percent(arms[arm].pass_rate)}, ${use.wording(spent(arm))}`),
    uprightInterval(x(spent(arm)), y, arms[arm].pass_rate, arms[arm].interval));
  return html('section', {id: 'cost'},
    html('h2', {}, `${use.title} against success`, html('small', {}, 'mean of a trial')),
    svg('svg', {height: height + 32, role: 'img', 'aria-label': `${use.title} against pass rate`},
      rateRules(rates, y),
      ticks.map(tick => svg('text', {x: x(tick), y: height + 24, 'text-anchor': 'middle'}, use.wording(tick))),
      graded.map(dot)),
    html('div', {class: 'key quiet'}, graded.map(arm => html('span', {}, armName(arm)))));
}
