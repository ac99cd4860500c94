-- Runs a task's test.sh, and reads its reward.
local tb = require "trialbox"
local mean = require "trialbox.mean"

local LOGS = "/logs/verifier"
-- As in Harbor, bash runs a script with no #! line, and the tests may write their logs as any user. But while the
-- folder's path is a link, the agent has processes that must be kept out.
local RUN_TESTS = "[ -L /logs/verifier ] || chmod 777 /logs/verifier; /tests/test.sh"
local SCORES_MAX, NAME_BYTES_MAX = 100, 200 -- of a verdict's named scores

local function fail(format, ...)
  error(format:format(...), 0)
end

--- The name and contents of the reward file that counts, or nil.
---@param sandbox trialbox.Sandbox
local function find_reward(sandbox)
  for _, name in ipairs { "reward.json", "reward.txt" } do
    local text, why, code = sandbox:read(LOGS .. "/" .. name)
    if text then return name, text end
    if code ~= "ENOENT" then fail("%s", why) end
  end
end

local function is_finite(value)
  return type(value) == "number" and math.abs(value) < math.huge
end

local function parse_number(text)
  local word = #text <= 1000 and text:match("^%s*([%d.eE+-]+)%s*$")
  local number = word and tonumber(word)
  if not is_finite(number) then fail("reward.txt must hold one number, not %q", text:sub(1, 80)) end
  return { reward = number }
end

local function parse_object(text)
  local rewards, why = tb.json.decode(text)
  if why then fail("reward.json: %s", why) end
  -- Decoding drops a member that is null, which is how some programs write NaN.
  if not text:find("^%s*{") or not next(rewards) or text:find('"%s*:%s*null%s*[,}]') then
    fail("reward.json must be an object of names and numbers")
  end
  for name, value in pairs(rewards) do
    rewards[name] = type(value) == "boolean" and (value and 1 or 0) or value
    if not is_finite(rewards[name]) then fail("reward.json: %q is not a number", name) end
  end
  return rewards
end

local function to_verdict(rewards, chosen)
  local names, sum = tb.keys(rewards), 0
  for _, name in ipairs(names) do sum = sum + rewards[name] end
  if chosen and not rewards[chosen] then
    fail("there is no reward %q, only %s", chosen, table.concat(names, ", "))
  end
  local score, scores, count = rewards[chosen or "reward"] or mean(sum, #names), {}, 0
  rewards.reward = chosen and chosen ~= "reward" and rewards.reward or nil
  -- Some tasks give a number for each of their tests. What a verdict has no room for must not cost the pass.
  for _, name in ipairs(tb.join(rewards.reward and "reward", names)) do
    if rewards[name] and not scores[name] and #name <= NAME_BYTES_MAX and count < SCORES_MAX then
      scores[name], count = rewards[name], count + 1
    end
  end
  return { score = score, scores = next(scores) and scores or nil }
end

--- reward.json outranks reward.txt, and code that the tests run as another user can write it too.
---@param sandbox trialbox.Sandbox
---@param score number that of reward.json
---@return boolean
local function has_overruled_tests(sandbox, score)
  local own = tonumber(sandbox:read(LOGS .. "/reward.txt") or "")
  return own ~= nil and own < score
    and sandbox:run({ "bash", "-c", "[ -O reward.txt ] && [ ! -O reward.json ]" }, { cwd = LOGS, quiet = true }).ok
end

--- Returns a verifier's function.
---@param chosen? string the reward that is the score
---@return trialbox.Work
return function(chosen)
  return function(sandbox, trial)
    local result = sandbox:run { "bash", "-c", RUN_TESTS }
    local name, text = find_reward(sandbox)
    if not name then
      fail("test.sh ended with status %d and wrote no reward.json or reward.txt to %s; see `trialbox show`",
        result.exit_code, LOGS)
    end
    local verdict = to_verdict((name == "reward.txt" and parse_number or parse_object)(text), chosen)
    rawset(trial, "reward_doubt", name == "reward.json" and has_overruled_tests(sandbox, verdict.score)
      and "reward.json was written by another user than the tests', whose reward.txt is lower" or nil)
    return verdict
  end
end
