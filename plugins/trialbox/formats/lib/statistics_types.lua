---@meta trialbox.formats.statistics
-- The numbers that the host works out for a summary, for editors. docs/statistics.md explains the methods.
-- luacheck: no max line length

---@class trialbox.Dataset
---@field arms table[] # Each with its agent, model, treatment, run (from 0) and counts of trials. totals.lua adds more.
---@field scores table<string, boolean> # The named scores in order of first sight, and whether each is model-judged
---@field tasks integer
---@field unshared_tasks integer[] # How many tasks only the first run has, and only the second
---@field passes_unchanged { count: integer, tasks: string[] } # The tasks whose verifier passes with no change, and the ids of the first 100
---@field solution_fails { count: integer, tasks: string[] } # The same for tasks whose solution does not pass
---@field cluster? string # The key of `--cluster`
---@field scores_differ boolean # Some score is other than 1 for a pass and 0 for a failure
---@field scored boolean # That is so, or a model gave some score
---@field judged boolean # The main score is model-judged
---@field too_many_scores boolean # Some named scores were left out
---@field unit "task"|"trial"|"cluster" # What counts as independent. dataset.lua adds this, and each arm's `label`.
---@field histories { extended: integer, redone: integer }[] # For each run, from looks.lua. pass_rates.lua adds this.

--- `after` less `before`. The mean of the pairs that are `against` is subtracted from that of the others.
---@alias trialbox.Pair { before: integer, after: integer, against: boolean? }

--- A comparison of two arms, an effect that pools several, or an interaction. It gains the keys of docs/results.md.
---@class trialbox.Contrast
---@field pairs trialbox.Pair[]
---@field family string # Contrasts of one family share Holm's correction
---@field selection? integer # What its p-value is multiplied by, because its arms were picked for their results
---@field planned_tests? integer # If a comparison has reached this lead's verdict, how many that one allows for
---@field [string] any

---@class trialbox.ContrastQuestion
---@field pairs trialbox.Pair[]
---@field looks integer
---@field selection? integer

--- The last three lists have an item for each group that each trial met, in the order of the trials.
---@class trialbox.Friction
---@field texts string[] # By group: the first text that was seen
---@field groups integer[]
---@field trials integer[]
---@field steps integer[] # At which it first met the group, or 0 if that is not known

--- Metric 1 is whether a trial passed, 2 and 3 are the stricter ways of rates.lua, 4 is its score, and the named scores follow. Arms count from 1. A number that is not known is nil.
---@class trialbox.Statistics
---@field dataset fun(): trialbox.Dataset
---@field estimate fun(metric: integer, arm: integer): table `mean`, `interval`, `stderr`, and the `trials` in them
---@field compare fun(metric: integer, family: trialbox.ContrastQuestion[]): table[] # For each: a comparison's numbers, with its `units`, its family's `tests`, the `holm_factor` of its interval, and `needed` whatever the outcome
---@field interval fun(passed: integer, trials: integer): number, number # That of so many passes on one task
---@field test_proportions fun(a: integer, a_total: integer, b: integer, b_total: integer): number # The p-value of Fisher's exact test
---@field friction fun(): trialbox.Friction
---@field task fun(number: integer): string # The id of the nth task
---@field trial fun(number: integer): string, integer, integer, integer, string, boolean # The nth trial by run and id: its id, task, arm, repeat and status, and whether it is suspect
---@field ALPHA number # A p-value under this is significant
---@field MARGIN number # Pass rates that are surely closer than this count as the same
local statistics = {}

return statistics
