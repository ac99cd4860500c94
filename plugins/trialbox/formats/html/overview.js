// All that stands above and below the grid: the finding, the tables and friction.

const FRICTION_LINKS = 4;
const sections = new Map(readData('document').map(section => [section.id, section]));

function cellOf(id, row, heading) {
  const rows = sections.get(id).rows;
  return rows[row + 1][rows[0].indexOf(heading)];
}

function tableSection(id) {
  const section = sections.get(id);
  return section && html('section', {id},
    html('h2', {}, section.title),
    table(section.rows, section.align),
    section.lines.map(line => html('p', {class: 'quiet'}, line)));
}

function frictionRow(group) {
  const most = summary.friction[0].trials;
  const kind = frictionTexts.indexOf(group.text);
  byId('friction-kind').append(html('option', {value: kind}, group.text));
  const byArm = group.by_arm.map((trials, arm) => trials > 0 && html('span', {
    title: `${arms[arm].label}: ${counted(trials, 'trial')}`,
    style: {...armStyle(arm), width: `${100 * trials / most}%`},
  }));
  return [
    group.text,
    html('div', {class: 'share'}, byArm),
    count(group.trials), count(group.passed), count(group.failed),
    [
      group.examples.slice(0, FRICTION_LINKS).map(({id, step}) =>
        [html('a', {href: `#${id}:${step}`}, step ? `${id} step ${step}` : id), ' ']),
      html('a', {href: '#trials', click: () => showOnlyFriction(kind)}, 'all'),
    ],
  ];
}

function showFriction() {
  const more = summary.friction_groups - summary.friction.length;
  byId('friction').hidden = document.querySelector('[href="#friction"]').hidden =
    !summary.friction.length;
  fill(byId('friction'),
    html('h2', {}, 'Friction', html('small', {}, 'where agents got stuck, most common first')),
    table([['What happened', 'By arm', 'Trials', 'Passed', 'Failed', 'Such as'],
      ...summary.friction.map(frictionRow)], 'llrrrl'),
    more > 0 && html('p', {class: 'quiet'}, `And ${counted(more, 'rarer kind')}.`));
}

function showOverview() {
  document.title = visible(`${run.name} · trialbox`);
  fill(byId('name'), run.name);
  fill(byId('about'), [
    counted(tasks.length, 'task'), counted(arms.length, 'arm'), counted(trials.length, 'trial'),
    run.created?.slice?.(0, 10), run.pins?.location,
  ].filter(Boolean).join(' · '));
  fill(byId('finding'),
    html('h2', {}, summary.finding),
    summary.evidence && html('p', {}, summary.evidence),
    summary.warnings.map(warning => html('p', {class: 'note'}, warning)));
  if (arms.some(arm => arm.interval)) fill(byId('charts'), intervalChart(cellOf), costChart());
  fill(byId('tables'), ['arms', 'comparisons', 'scores', 'repeats', 'use', 'pins'].map(tableSection));
  showFriction();
}
