// The arms' intervals, their differences, and cost against success.

const percent = share => `${Math.round(share * 100)}%`;
const points = share => `${share > 0 ? '+' : ''}${Math.round(share * 100)}`;

// Three cells of the grid for each row, and for the axis below them.
function forest(rows, ticks, wording) {
  const place = value => `${100 * (value - ticks[0]) / (ticks.at(-1) - ticks[0])}%`;
  const rules = () => ticks.map(tick => svg('line', {
    class: tick === 0 && ticks[0] < 0 ? 'zero' : 'rule', x1: place(tick), x2: place(tick), y2: 30,
  }));
  const plot = ({arm, value, interval: [low, high], title}) => svg('svg',
    {height: 30, role: 'img', style: armStyle(arm)},
    svg('title', {}, title),
    rules(),
    svg('line', {class: 'span', x1: place(low), x2: place(high), y1: 15, y2: 15}),
    svg('circle', {cx: place(value), cy: 15, r: 7}));
  const axis = svg('svg', {height: 20, 'aria-hidden': true}, ticks.map(tick =>
    svg('text', {x: place(tick), y: 14, 'text-anchor': 'middle'}, wording(tick))));
  return [
    rows.map(row => [
      html('span', {class: 'name', title: arms[row.arm].label}, armName(row.arm)),
      row.interval ? plot(row) : html('span', {class: 'quiet'}, 'not graded'),
      html('b', {}, row.text, row.notes?.map(note => html('small', {class: 'quiet'}, note))),
    ]),
    html('span', {}), axis, html('span', {}),
  ];
}

// The figures are worded as in the tables: `cell` gives a row's text under a heading.
function intervalChart(cell) {
  const stricter = [['with_errors', 'Errors as failures'], ['without_suspects', 'Without suspects']];
  const rates = arms.map(({pass_rate: value, interval}, arm) => ({
    arm, value, interval,
    notes: stricter.filter(([key]) => arms[arm][key].pass_rate !== value)
      .map(([, heading]) => `${heading}: ${cell('arms', arm, heading)}`),
    text: cell('arms', arm, 'Pass rate'), title: cell('arms', arm, '95% interval'),
  }));
  const differences = summary.comparisons.map(({arm, difference: value, interval}, row) => ({
    arm, value, interval,
    text: cell('comparisons', row, 'Points'), title: cell('comparisons', row, '95% interval'),
  }));
  const widest = Math.max(0, ...differences.flatMap(row => row.interval ?? []).map(Math.abs));
  const reach = [0.1, 0.2, 0.4, 0.6].find(limit => limit >= widest) ?? 1;
  return html('section', {}, html('div', {class: 'forest'},
    html('h2', {}, 'Pass rate', html('small', {}, 'with its 95% interval')),
    forest(rates, [0, 0.25, 0.5, 0.75, 1], percent),
    differences.length > 0 && [
      html('h2', {}, `Difference from ${summary.comparisons[0].baseline_label}`,
        html('small', {}, 'in points')),
      forest(differences, [-1, -0.5, 0, 0.5, 1].map(part => part * reach), points),
    ]));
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
  const height = Math.min(Math.max(60 * arms.length, 160), 320);
  const x = value => `${11 + 85 * value / ticks.at(-1)}%`;
  const y = rate => 8 + height * (1 - rate);
  const dot = arm => svg('g', {style: armStyle(arm)},
    svg('title', {}, `${arms[arm].label}: ${percent(arms[arm].pass_rate)}, ${use.wording(spent(arm))}`),
    svg('line', {class: 'span', x1: x(spent(arm)), x2: x(spent(arm)),
      y1: y(arms[arm].interval[0]), y2: y(arms[arm].interval[1])}),
    svg('circle', {cx: x(spent(arm)), cy: y(arms[arm].pass_rate), r: 7}));
  return html('section', {id: 'cost'},
    html('h2', {}, `${use.title} against success`, html('small', {}, 'mean of a trial')),
    svg('svg', {height: height + 32, role: 'img', 'aria-label': `${use.title} against pass rate`},
      [0, 0.25, 0.5, 0.75, 1].map(rate => [
        svg('line', {class: 'rule', x1: x(0), x2: x(ticks.at(-1)), y1: y(rate), y2: y(rate)}),
        svg('text', {x: '9%', y: y(rate) + 4, 'text-anchor': 'end'}, percent(rate)),
      ]),
      ticks.map(tick =>
        svg('text', {x: x(tick), y: y(0) + 16, 'text-anchor': 'middle'}, use.wording(tick))),
      graded.map(dot)),
    html('div', {class: 'key quiet'}, graded.map(arm => html('span', {}, armName(arm)))));
}
