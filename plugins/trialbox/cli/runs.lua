-- What the options of `run` and its kin mean.
local native = require "trialbox.cli.native"

local BUDGET_KEYS = { calls = true, tokens = true, cost = true }
local SLURM_OPTIONS = { "partition", "account", "sbatch", "workers" }

local runs = {}

---@type fun(format: string, ...: any)
local function fail(format, ...)
  error(format:format(...), 0)
end

--- The keys of the run's budget that `--budget` changes.
---@type fun(arguments: trialbox.Arguments): table<string, number>
function runs.budget(arguments)
  local budget = {}
  for _, given in ipairs(arguments.values.budget) do
    local key, number = given:match "^([^=]*)=(.*)"
    local amount = BUDGET_KEYS[key] and tonumber(number)
    if not amount or amount < 0 or amount == math.huge then
      fail('--budget: "%s" is not calls=N, tokens=N or cost=DOLLARS', given)
    end
    budget[key] = math.tointeger(amount) or amount
  end
  return budget
end

---@type fun(arguments: trialbox.Arguments, target: table)
local function add_slurm_options(arguments, target)
  for _, name in ipairs(SLURM_OPTIONS) do
    if arguments[name] and target.on ~= "slurm" then fail("--%s goes with --on slurm", name) end
  end
  target.partition, target.account = arguments.partition or target.partition, arguments.account or target.account
  for _, option in ipairs(arguments.values.sbatch or {}) do
    target.options = type(target.options) == "table" and target.options or {}
    table.insert(target.options, option)
  end
  if arguments.workers then
    target.workers = arguments.workers:find "^0*[1-9]%d*$" and math.tointeger(tonumber(arguments.workers))
      or fail('--workers: "%s" is not a whole number above 0', arguments.workers)
  end
end

--- Where the trials run, with the keys of `environment.target`. A run goes on where it `last` was, unless `--on` starts
--- from the `planned` target again. One that `replays` or `regrades` reads the trials' files, and so stays here.
---@type fun(arguments: trialbox.Arguments): table
function runs.target(arguments)
  local run = arguments.context
  local target = not arguments.on and type(run.last) == "table" and run.last or run.planned or {}
  target.on = arguments.on or (run.replays or run.regrades) and "local" or target.on
  local is_here = (target.on or "local") == "local"
  if run.replays and not is_here then fail "a replay runs where its recording is; leave out --on" end
  if arguments.detach and is_here then fail "--detach goes with --on slurm or --on ssh://HOST" end
  if arguments.detach and (arguments.clean or arguments["fail-under"]) then
    fail "--detach does not wait for the end; give --clean or --fail-under to `trialbox watch`"
  end
  add_slurm_options(arguments, target)
  return target
end

--- Fails if a pack's experiment would read variables or files of the caller's, as keys or secrets, that `--pass` does
--- not name. The `context` is the plan's `credentials`. A built-in provider that the experiment only names needs no
--- consent, since its key goes where it always does.
---@type fun(arguments: trialbox.Arguments)
function runs.check_passed(arguments)
  local passed, listed, lines = {}, {}, {}
  for _, name in ipairs(arguments.values.pass) do passed[name] = true end
  for _, required in ipairs(arguments.context.required) do
    local source = required.env or required.file or ""
    local line = ("\n  your %s %s, %s %s"):format(required.env and "variable" or "file", source,
      required.url and "as the key that is sent to" or "for its trials to see as", required.url or required.name)
    if not (required.built_in or passed[source] or listed[line])
      and (required.env and os.getenv or native.stat)(source) then
      lines[#lines + 1], listed[line] = line, true
    end
  end
  if lines[1] then fail("the pack asks for these; agree to each with --pass NAME:%s", table.concat(lines)) end
end

return runs
