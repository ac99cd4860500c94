-- The sections of a report that compare arms. Row i of a table is item i of its list in the summary.
local brief = require "trialbox.formats.lib.brief"
local json = require "trialbox.formats.lib.json"
local numbers = require "trialbox.formats.lib.numbers"
local rates = require "trialbox.formats.lib.rates"
local section = require "trialbox.formats.lib.section"

local WORDED_MAX = 6 -- a longer table, or one that follows a report's effects, has its verdicts only in a column

local count, points = numbers.count, numbers.points
local differences = {}

---@type fun(title: string, key: string): trialbox.Column
local function stricter_column(title, key)
  return { title, "outcome", within = key, optional = function(each) return each[key].outcome ~= each.outcome end }
end

---@type fun(first: string): trialbox.Column[]
local function columns(first)
  return {
    { first, "label" }, { "Against", "baseline_label" }, { "Tasks", "tasks", count }, { "Won", "wins", count },
    { "Lost", "losses", count }, { "Points", "difference", points }, { "95% interval", "interval", points },
    { "p", "p_holm", numbers.p_value }, { "Verdict", "outcome" },
    stricter_column("Errors as failures", rates.STRICTER[1].key),
    stricter_column("Without suspects", rates.STRICTER[2].key),
  }
end

local SCORE_COLUMNS = {
  { "Score", "name" }, { "Of", "label" }, { "Against", "baseline_label" },
  { "Difference", "difference", numbers.change, within = "change" },
  { "95% interval", "interval", numbers.change, within = "change" },
  { "p", "p_holm", numbers.p_value, within = "change" },
}

---@param summary trialbox.Summary
---@return trialbox.Section?
function differences.effects(summary)
  if not summary.effects[1] or not brief.is_graded(summary) then return nil end
  local new = section.new("effects", "Effect of each factor", columns "Effect of", summary.effects)
  new.lines[1] = "Each is the mean over the pairs of arms that differ only in that way."
  for _, effect in ipairs(summary.effects) do
    local verdict = effect.interaction and effect.interaction.verdict
    if verdict and #new.lines <= WORDED_MAX then new.lines[#new.lines + 1] = verdict end
  end
  return new
end

---@param summary trialbox.Summary
---@return trialbox.Section?
function differences.comparisons(summary)
  local list, corrected = summary.comparisons, false
  if not list[1] or not brief.is_graded(summary) then return nil end
  local new = section.new("comparisons", "Differences in pass rate", columns "Arm", list)
  local worded = #list <= WORDED_MAX and (summary.differences or not summary.effects[1])
  for i, comparison in ipairs(list) do
    if worded then new.lines[i] = comparison.verdict end
    corrected = corrected or comparison.p_holm ~= comparison.p_value
  end
  if corrected then
    new.lines[#new.lines + 1] = "Intervals and p allow for the other comparisons of the same factor (by Holm's " ..
      "method), and for each look before an extension."
  end
  brief.add_advice(new.lines, summary)
  return new
end

--- For each effect, and each comparison that is in none.
---@param summary trialbox.Summary
---@return trialbox.Section?
function differences.scores(summary)
  local list, pooled, rows, differs = {}, {}, {}, false
  for i, effect in ipairs(summary.effects) do
    list[i] = effect
    for _, place in ipairs(effect.comparisons) do pooled[place + 1] = true end
  end
  for i, comparison in ipairs(summary.comparisons) do
    if not pooled[i] then list[#list + 1] = comparison end
  end
  local function add_rows(name) -- nil for the main score
    for _, each in ipairs(list) do
      rows[#rows + 1] = { name = numbers.score_name(name), label = each.label, baseline_label = each.baseline_label,
        change = name and each.scores[name] or each.score }
    end
  end
  for _, each in ipairs(list) do
    differs = differs or each.score.difference ~= each.difference or each.score.stderr ~= each.stderr
  end
  if differs then add_rows(nil) end
  for _, name in ipairs(json.keys(summary.arms[1].scores)) do add_rows(name) end
  return rows[1] and section.new("score_differences", "Differences in scores", SCORE_COLUMNS, rows)
end

return differences
