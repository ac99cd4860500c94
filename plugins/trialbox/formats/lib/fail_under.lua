-- `--fail-under`: an error unless the run has finished and each arm's pass rate is at least the given one,
-- with errors counted as failures. Of a branch, each step's rate must be.
local branch = require "trialbox.formats.lib.branch"
local dataset = require "trialbox.formats.lib.dataset"
local numbers = require "trialbox.formats.lib.numbers"
local rates = require "trialbox.formats.lib.rates"

local function refuse(format, ...)
  error(format:format(...):gsub("\0", "\xc0\x80"), 0) -- the host would end the message at a NUL
end

--- Reads "0.8" or "80%".
---@param text string
---@return number
local function parse_rate(text)
  local digits, percent = text:match "^%s*([^%s%%]+)(%%?)$"
  local rate = (tonumber(digits or "") or -1) / (percent == "%" and 100 or 1)
  if rate < 0 or rate > 1 then refuse('--fail-under: "%s" is not a rate such as 0.8 or 80%%', text) end
  return rate
end

--- The steps of a branch, in the form of arms. A replay that diverged is no trial.
---@type fun(curve: table[]): table[]
local function as_arms(curve)
  local arms = {}
  for i, point in ipairs(curve) do
    arms[i] = { label = "step " .. point.step, pass_rate = point.rate,
      with_errors = { pass_rate = point.rate and point.passed / (point.trials + point.errors) } }
  end
  return arms
end

---@param text string
---@param run? trialbox.Run without one, it checks only how the rate is written
local function check(_, _, text, run)
  local rate = parse_rate(text)
  if not run then return end
  local arms, under = dataset.read().arms, {}
  if run.finished < run.total then
    refuse("--fail-under: only %s of %s have finished", numbers.count(run.finished),
      numbers.counted(run.total, "trial"))
  end
  rates.add(arms)
  local branched = branch.summarize(run)
  for _, arm in ipairs(branched and as_arms(branched.curve) or arms) do
    local actual = arm.pass_rate and arm.with_errors.pass_rate
    if not actual or actual < rate - 1e-12 then
      under[#under + 1] = arm.label .. " has " .. (actual and numbers.percent(actual) or "no graded trial") ..
        (actual ~= arm.pass_rate and " " .. rates.STRICTER[1].words or "")
    end
  end
  if under[1] then refuse("the pass rate is under %s: %s", numbers.percent(rate), table.concat(under, "; ")) end
end

return { print = check }
