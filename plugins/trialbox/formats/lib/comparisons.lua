-- Completes a summary's comparisons, effects and best arm: adds the changes in scores, and gives them the keys that
-- docs/results.md describes.
local contrasts = require "trialbox.formats.lib.contrasts"
local json = require "trialbox.formats.lib.json"
local numbers = require "trialbox.formats.lib.numbers"
local rates = require "trialbox.formats.lib.rates"
local verdicts = require "trialbox.formats.lib.verdicts"

local SCORES_WORDED = 4

---@type fun(...: any[]): any[]
local function join(...)
  local all = {}
  for _, list in ipairs { ... } do table.move(list, 1, #list, #all + 1, all) end
  return all
end

local CHANGE_KEYS = { "tasks", "wins", "losses", "difference", "interval", "confidence", "stderr", "p_value",
  "p_method", "p_holm" }
local STRICTER_KEYS = join({ "outcome" }, CHANGE_KEYS)
local VERDICT_KEYS = join({ "label", "baseline_label" }, CHANGE_KEYS,
  { "looks", "outcome", "needed", "verdict", "evidence", "with_errors", "without_suspects" })
local LEVEL_KEYS = { "factor", "level", "baseline_level" }
local COMPARISON_KEYS = join({ "arm", "baseline" }, LEVEL_KEYS, VERDICT_KEYS, { "scores", "score" })
local EFFECT_KEYS = join(LEVEL_KEYS, VERDICT_KEYS, { "comparisons", "interaction", "scores", "score" })
local BEST_KEYS = join({ "arm", "baseline" }, VERDICT_KEYS, { "contenders" })
local INTERACTION_KEYS = { "differs", "comparison", "difference", "interval", "confidence", "p_value", "p_holm",
  "verdict" }

--- If no score says more than a pass, the pass rate stands for the score.
---@type fun(dataset: trialbox.Dataset, list: trialbox.Contrast[])
local function add_scores(dataset, list)
  local names = json.keys(dataset.scores)
  for i, change in ipairs(dataset.scored and contrasts.measure(dataset, list, rates.SCORE) or list) do
    list[i].score_change, list[i].score, list[i].scores = change, json.pick(change, CHANGE_KEYS), json.pick({}, names)
  end
  for number, name in ipairs(names) do
    for i, change in ipairs(contrasts.measure(dataset, list, rates.SCORE + number)) do
      list[i].scores[name] = json.pick(change, CHANGE_KEYS)
    end
  end
end

--- Scores can differ where pass rates do not.
---@type fun(contrast: trialbox.Contrast, change: table): string
local function word_score(contrast, change)
  local relation = ({ better = "is higher than", worse = "is lower than" })[change.outcome]
  return ("The score of %s %s that of %s%s: %s (%s)."):format(contrast.label, relation or "is not shown to differ from",
    contrast.baseline_label, contrast.scope or "", numbers.change(change.difference),
    verdicts.certainty(contrast, change, numbers.change))
end

--- The lead's score, and then the first others that differ, among the effects and the comparisons that are in none.
---@type fun(summary: trialbox.Summary): string[]
local function word_scores(summary)
  local lead, lines = summary.lead, {}
  if lead and lead.score.difference then lines[1] = word_score(lead, lead.score_change) end
  for _, each in ipairs(join(summary.effects, summary.comparisons)) do
    local outcome = each.score_change.outcome
    if each ~= lead and not each.pooled and (outcome == "better" or outcome == "worse") and #lines < SCORES_WORDED then
      lines[#lines + 1] = word_score(each, each.score_change)
    end
  end
  return lines
end

---@type fun(contrast: trialbox.Contrast, keys: string[]): table
local function describe(contrast, keys)
  local object = json.pick(contrast, keys)
  for _, way in ipairs(rates.STRICTER) do object[way.key] = json.pick(contrast[way.key], STRICTER_KEYS) end
  object.interaction = contrast.interaction and json.pick(contrast.interaction, INTERACTION_KEYS)
  object.contenders = contrast.contenders and json.list(contrast.contenders)
  return object
end

---@type fun(summary: trialbox.Summary, dataset: trialbox.Dataset)
local function complete(summary, dataset)
  add_scores(dataset, summary.comparisons)
  add_scores(dataset, summary.effects)
  for _, line in ipairs(dataset.scored and word_scores(summary) or {}) do table.insert(summary.findings, line) end
  for key, keys in pairs { comparisons = COMPARISON_KEYS, effects = EFFECT_KEYS } do
    for i, contrast in ipairs(json.list(summary[key])) do summary[key][i] = describe(contrast, keys) end
  end
  summary.best = summary.best and describe(summary.best, BEST_KEYS)
end

return { complete = complete }
