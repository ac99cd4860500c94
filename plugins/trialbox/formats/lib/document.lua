-- A summary as sections of sentences and tables, the same for text, Markdown and the page.
local branch = require "trialbox.formats.lib.branch"
local brief = require "trialbox.formats.lib.brief"
local differences = require "trialbox.formats.lib.differences"
local failure_sections = require "trialbox.formats.lib.failure_sections"
local json = require "trialbox.formats.lib.json"
local numbers = require "trialbox.formats.lib.numbers"
local pins = require "trialbox.formats.lib.pins"
local section = require "trialbox.formats.lib.section"
local terms = require "trialbox.formats.lib.terms"

local FRICTION_ROWS, FRICTION_EXAMPLES = 10, 3

local count, percent, seconds = numbers.count, numbers.percent, numbers.seconds
local score = numbers.score

---@param value? number
---@return string
local function dollars(value)
  return value and (value > 0 and value < 0.1 and "$%.4f" or "$%.2f"):format(value) or "-"
end

local SCORE_COLUMNS = {
  { "Score", "name" },
  { "Arm", "label" },
  { "Without it", "missing", count, optional = true },
  { "Mean", "mean", score, within = "own" },
  { "95% interval", "interval", score, within = "own" },
}
local REPEAT_COLUMNS = {
  { "Arm", "label" }, { "k", "k", count }, { "Tasks", "tasks", count }, { "pass@k", "any", percent },
  { "pass^k", "all", percent },
}
local USAGE_COLUMNS = {
  { "Arm", "label" },
  { "Time/trial", "per_trial", seconds, within = "seconds" },
  { "Time/success", "per_success", seconds, within = "seconds", optional = true },
  { "Tokens/trial", "per_trial", count, within = "tokens", optional = true },
  { "Tokens/success", "per_success", count, within = "tokens", optional = true },
  { "Cost/trial", "per_trial", dollars, within = "cost", optional = true },
  { "Cost/success", "per_success", dollars, within = "cost", optional = true },
  { "Total cost", "total", dollars, within = "cost", optional = true },
}
local FRICTION_COLUMNS = {
  { "Friction", "text" }, { "Trials", "trials", count }, { "Passed", "passed", count }, { "Failed", "failed", count },
  { "Such as", "examples", optional = true },
}

---@param summary trialbox.Summary
---@return trialbox.Section
local function finding(summary)
  local name = not summary.differences and summary.runs[1].name
  local new = section.new("finding", type(name) == "string" and name or "Finding")
  brief.add_verdict(new.lines, summary.finding, summary.evidence)
  table.move(summary.findings, 1, #summary.findings, 2, new.lines)
  brief.add_warnings(new.lines, summary)
  return new
end

---@param summary trialbox.Summary
---@return trialbox.Section
local function arms(summary)
  local new = section.new("arms", "Pass rates", brief.ARM_COLUMNS, summary.arms)
  if not brief.is_graded(summary) then return new end
  new.lines[1] = summary.unit == "trial" and "There is one task, so intervals speak only of that task."
    or "A task's repeats are averaged first, so each task counts once."
  if summary.unit == "cluster" then
    new.lines[2] = "Intervals and tests take tasks with the same " .. summary.cluster .. " as one cluster."
  end
  return new
end

---@param summary trialbox.Summary
---@return trialbox.Section?
local function scores(summary)
  local rows = {}

  local function add_rows(name) -- nil for the main score
    for _, arm in ipairs(summary.arms) do
      local own = name and arm.scores[name] or arm.score
      rows[#rows + 1] = { name = numbers.score_name(name) .. (own.judged and " (model-judged)" or ""),
        label = arm.label, own = own, missing = math.max(arm.passed + arm.failed - own.trials, 0) }
    end
  end
  if summary.scores_differ then add_rows(nil) end
  for _, name in ipairs(json.keys(summary.arms[1].scores)) do add_rows(name) end
  return rows[1] and section.new("scores", "Scores", SCORE_COLUMNS, rows)
end

---@param summary trialbox.Summary
---@return trialbox.Section?
local function repeats(summary)
  local rows = {}
  for _, arm in ipairs(summary.arms) do
    local k = #arm.pass_at_k
    if k > 1 then
      rows[#rows + 1] = { label = arm.label, k = k, tasks = arm.tasks_at_k[k], any = arm.pass_at_k[k],
        all = arm.pass_all_k[k] }
    end
  end
  if not rows[1] then return nil end
  local new = section.new("repeats", "Repeats", REPEAT_COLUMNS, rows)
  new.lines[1] = "pass@k is the chance that any of k trials passes; pass^k, that all do."
  return new
end

---@param summary trialbox.Summary
---@return trialbox.Section?
local function friction(summary)
  local rows = {}
  for i, group in ipairs { table.unpack(summary.friction, 1, FRICTION_ROWS) } do
    local examples = {}
    for j, example in ipairs { table.unpack(group.examples, 1, FRICTION_EXAMPLES) } do
      examples[j] = example.step > 0 and example.id .. " step " .. example.step or example.id
    end
    -- Of two runs, an id would not say which it is in.
    rows[i] = { text = group.text, trials = group.trials, passed = group.passed, failed = group.failed,
      examples = not summary.differences and table.concat(examples, ", ") or nil }
  end
  if not rows[1] then return nil end
  local new, more = section.new("friction", "Friction", FRICTION_COLUMNS, rows), summary.friction_groups - FRICTION_ROWS
  if more > 0 then new.lines[1] = "And " .. numbers.counted(more, "rarer kind") .. "." end
  return new
end

local document = {}

---@param summary trialbox.Summary
---@param with_pins? boolean false leaves out digests and versions
---@return trialbox.Section[]
function document.make(summary, with_pins)
  local sections = {}
  local function add(new) sections[#sections + 1] = new end
  add(summary.differences and pins.differences(summary.differences, with_pins ~= false))
  add(finding(summary))
  add(summary.branch and branch.section(summary.branch) or arms(summary))
  for place, each in ipairs(summary.branches or {}) do
    if each ~= json.null then add(branch.section(each, place == 1 and "A" or "B")) end
  end
  add(differences.effects(summary))
  add(differences.comparisons(summary))
  add(failure_sections.causes(summary))
  add(failure_sections.reasons(summary))
  add(scores(summary))
  add(differences.scores(summary))
  if not summary.branch then add(repeats(summary)) end
  add(section.new("use", "Time, tokens and cost", USAGE_COLUMNS, summary.arms))
  add(friction(summary))
  if not summary.differences then add((with_pins == false and pins.in_short or pins.of_run)(summary.runs[1])) end
  terms.explain(sections)
  return sections
end

return document
