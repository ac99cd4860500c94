// All that stands above and below the grid: the finding, the tables and friction.

const FRICTION_LINKS = 4;
const DRAWN_SECTIONS = ['finding', 'friction', 'branch']; // the page has its own form of these
const sections = new Map(readData('document').map(section => [section.id, section]));

function cellOf(id, row, heading) {
  const rows = sections.get(id)?.rows;
  return rows?.[row + 1]?.[rows[0].indexOf(heading)];
}

// An id in the list of examples opens its trial.
function linkExamples(rows) {
  const column = rows[0].indexOf('Such as');
  const linked = cell => cell.split(/\b(t\d+)\b/)
    .map(piece => trialsById.has(piece) ? trialLink(piece, {}, piece) : piece);
  return rows.map(row => column < 0 ? row : row.with(column, linked(row[column])));
}

function tableSection({id, title, rows, align, lines}) {
  return html('section', {id},
    html('h2', {}, title),
    rows.length > 0 && table(linkExamples(rows), align),
    lines.map(line => aside(line)));
}

function frictionRow(group) {
  const most = summary.friction[0].trials;
  const only = {...NO_FILTERS, friction: String(frictionTexts.indexOf(group.text)), place: 'trials'};
  const byArm = group.by_arm.map((trials, arm) => trials > 0 && html('span', {
    title: `${arms[arm].label}: ${counted(trials, 'trial')}`,
    style: {...armStyle(arm), width: `${100 * trials / most}%`},
  }));
  const all = link(only, 'filtered', {}, 'all');
  all.addEventListener('click', event => event.defaultPrevented && goToSection('trials'));
  return [
    group.text,
    html('div', {class: 'share'}, byArm),
    count(group.trials), count(group.passed), count(group.failed),
    [
      group.examples.slice(0, FRICTION_LINKS).map(({id, step}) =>
        [trialLink(`${id}:${step}`, {}, step ? `${id} step ${step}` : id), ' ']),
      all,
    ],
  ];
}

function showFriction() {
  const more = summary.friction_groups - summary.friction.length;
  byId('friction').hidden = !summary.friction.length;
  fill(byId('friction'),
    html('h2', {}, 'Friction', html('small', {}, 'where agents got stuck, most common first')),
    table([['What happened', 'By arm', 'Trials', 'Passed', 'Failed', 'Such as'],
      ...summary.friction.map(frictionRow)], 'llrrrl'),
    more > 0 && aside(`And ${counted(more, 'rarer kind')}.`));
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
    asList(summary.findings).map(finding => html('p', {class: 'further'}, finding)),
    summary.warnings.map(warning => note(warning)));
  if (arms.some(arm => arm.interval) && !summary.branch) fill(byId('charts'), intervalChart(), costChart());
  fill(byId('tables'), [...sections.values()].filter(({id}) => !DRAWN_SECTIONS.includes(id)).map(tableSection));
  showFriction();
}
