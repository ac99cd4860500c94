-- `trialbox check --live`: which calls it makes, and what it says of them. host/run/live_check.c makes them.
local engine = require "trialbox.engine"
local providers = require "trialbox.plan.providers"

--- It takes a little thought, so that a model that reasons by itself has cause to.
local QUESTION = "What is 17 times 23? Reply with the number alone."

local live = {}

--- One call for each model of an arm, a judge or a simulated user. Arms that share a model share the call.
--- A subscription serves only its own program, so it gets no question.
---@param plan trialbox.Plan
---@return { provider: string, models: string[], api: string, question?: table }[]
function live.live_calls(plan)
  local calls, seen = {}, {}
  for _, use in ipairs(require "trialbox.plan.summary"(plan).models) do
    local model = use.models[1]
    local known, api = providers.KNOWN[use.provider] or {}, plan.providers[use.provider].api
    local key = use.provider .. "\0" .. model
    if not seen[key] then
      calls[#calls + 1] = { provider = use.provider, models = { model },
        api = api == known.api and use.role ~= "judge" and known.main_api or api,
        question = not known.program and { model = model, prompt = QUESTION, once = true } or nil }
    end
    seen[key] = true
  end
  return calls
end

local function describe_answer(totals)
  local cost = type(totals.cost) == "number" and ("$%.6f"):format(totals.cost) or "its price is unknown"
  local reasoning = totals.reasoned and "reasoning came"
    or totals.tokens.reasoning > 0 and "it reasoned, but no reasoning came" or "no reasoning came"
  return ("works; %s%.0f tokens in and %.0f out, %s; %s")
    :format(totals.tokens.estimated and "about " or "", totals.tokens.input, totals.tokens.output, cost, reasoning)
end

---@param _ trialbox.Plan
---@param call { provider: string, models: string[], failure?: string, totals?: table }
---@return string
function live.describe_live_call(_, call)
  local outcome = call.failure and "FAILED: " .. call.failure or call.totals and describe_answer(call.totals)
    or "its login is there; no call was made, as only the agent's own program may use it"
  return "  " .. engine.escape(("%s · %s: %s"):format(call.provider, call.models[1], outcome), 1000)
end

return live
