-- An arm's pass rate, and the two stricter ways to count it that a report shows beside it.
local statistics = require "trialbox.formats.statistics"

local rates = { PASS = 1, SCORE = 4 } -- metrics; the named scores follow the score

---@class trialbox.StricterRate
---@field key string of its figures in an arm and in a comparison
---@field metric integer
---@field trials string the arm's count of the trials that it takes as failures
---@field words string

---@type trialbox.StricterRate[]
rates.STRICTER = {
  { key = "with_errors", metric = 2, trials = "errors", words = "with errors counted as failures" },
  { key = "without_suspects", metric = 3, trials = "suspects", words = "with suspect passes counted as failures" },
}

---@type fun(metric: integer, arm: integer): { pass_rate: number?, interval: number[]?, stderr: number? }
local function estimate(metric, arm)
  local rate = statistics.estimate(metric, arm)
  return { pass_rate = rate.mean, interval = rate.interval, stderr = rate.stderr }
end

--- Whether the arm has trials that this way counts otherwise. One that has no verifier gets no rate from its errors.
---@type fun(arm: table, way: trialbox.StricterRate): boolean
function rates.applies(arm, way)
  return arm[way.trials] > 0 and (arm.passed + arm.failed > 0 or arm.ungraded == 0)
end

--- Adds all three rates to each arm.
---@param arms table[]
function rates.add(arms)
  for i, arm in ipairs(arms) do
    local rate = estimate(rates.PASS, i)
    arm.pass_rate, arm.interval, arm.stderr = rate.pass_rate, rate.interval, rate.stderr
    for _, way in ipairs(rates.STRICTER) do
      arm[way.key] = rates.applies(arm, way) and estimate(way.metric, i) or rate
    end
  end
end

--- Whether the arm's rate is another under this key of STRICTER.
---@type fun(arm: table, key: string): boolean
function rates.differs(arm, key)
  return arm[key].pass_rate ~= arm.pass_rate
end

return rates
