-- An experiment in which the key $CASE of the schema has the first or the second of two values, by $SIDE.
-- With no $CASE it prints each key, and whether a change to it must change the digest.
local tb = require "trialbox"
local kinds = require "trialbox.plan.kinds"
require "trialbox.schema"

local function returns(value)
  return function() return value end
end
local functions = { returns(true), returns(false) }
local url = "http://127.0.0.1:9"

local task, treatment = { id = "t" }, { id = "x" }
local agent = { id = "a", run = "true", provider = "lab", models = "m" }
local rates = { input = 1, output = 1 }
local e = {
  tasks = { task }, agents = { agent }, treatments = { treatment },
  providers = { lab = { api = "anthropic", url = url }, other = { api = "anthropic", url = url .. "0" } },
  prices = { m = { input = 1, output = 1 }, n = rates }, budget = { trial = { cost = 1 } },
}

local function set(parent, key, value)
  parent[key] = value
  return value
end

local function environment(key, value)
  task.environment = { [key] = value }
  return value
end

local function verifier(key, value)
  task.environment = { base = "tiny", containers = { one = { run = "x" }, two = { run = "x" } } }
  task.verify = { run = "true", environment = {}, [key] = value }
  return value
end

-- For each record, puts one into the experiment and returns it.
local places = {
  Experiment = returns(e), Task = returns(task), Agent = returns(agent), Treatment = returns(treatment),
  Environment = function(key)
    local containers = key == "forward" and { db = { run = "x" } } or nil
    return set(key == "target" and e or task, "environment", { containers = containers })
  end,
  Volume = function()
    local volume = { name = "v", at = "/v" }
    task.environment = { containers = { db = { run = "x", volumes = { volume, { name = "v", at = "/w" } } } } }
    return volume
  end,
  Repo = function() return set(task, "repos", { url = "one" }) end,
  Fixture = function(key)
    local source = key == "text" and {} or { path = key == "unpack" and "one.tar" or "one" }
    source.at = "here"
    return set(task, "fixtures", source)
  end,
  Base = function(key)
    local source = (key == "image" or key == "archive") and {} or { dockerfile = "one/Dockerfile" }
    source.swap = { ["*"] = "tiny" }
    return environment("base", source)
  end,
  Setup = function() task.environment = { base = "tiny" } return set(task.environment, "setup", { run = "true" }) end,
  BuildLimits = function() return set(environment("setup", { run = "true" }), "limits", {}) end,
  Service = function() task.environment = { base = "tiny" } return set(task.environment, "services", { run = "x" }) end,
  Container = function() return environment("containers", { db = { base = "tiny", run = "x" }, one = { run = "x" },
    two = { run = "x" } }).db end,
  VerifierInput = function() return verifier("inputs", { path = "/tmp/x" }) end,
  Collect = function() return verifier("collect", { run = "x" }) end,
  Limits = function() return environment("limits", {}) end,
  Network = function() return environment("network", {}) end,
  Allow = function() return set(set(task, "verify", { run = "true" }), "network", {}) end,
  LiveService = function() return environment("network", { services = { db = { address = "db:1" } } }).services.db end,
  Secret = function() return set(task, "secrets", { S = {} }).S end,
  Target = function() return set(e, "environment", { target = {} }).target end,
  Verifier = function(key)
    task.environment = { base = "tiny" }
    return set(task, "verify", { run = "true", environment = key == "inputs" and {} or nil })
  end,
  Solution = function() return set(task, "solution", { run = "true" }) end,
  Turn = function() return set(task, "turns", { { prompt = "p", verify = "true" } })[1] end,
  TurnSetup = function() return set(task, "turns", { { prompt = "p", setup = { run = "true" } } })[1].setup end,
  SimulatedUser = function(key)
    return set(task, "simulated_user", key == "run" and {} or { provider = "lab", model = "m", prompt = "p" })
  end,
  Hook = function() return set(e, "hooks", {}) end,
  Provider = function(key)
    e.providers.lab.key_env = key == "key_header" and "KEY" or nil
    if key == "region" or key == "project" then e.providers.lab.api, e.providers.lab.project = "vertex", "p" end
    return e.providers.lab
  end,
  Price = returns(e.prices.m),
  LongPrice = function() return set(e.prices.m, "long", { input = 1, output = 1, above = 1 }) end,
  Budgets = returns(e.budget), Budget = returns(e.budget.trial),
}

-- These are the parents of other records, or no part of an experiment.
local elsewhere = { Input = true, Contribution = true, Rates = true, RunOptions = true, Question = true }

-- Two values for each key: by its record and name, or else by its name or its type.
local samples = {
  string = { "one", "two" }, boolean = { true, false }, integer = { 2, 3 }, number = { 2, 3 },
  ["trialbox.Strings"] = { "one", "two" }, ["trialbox.Variables"] = { { A = 1 }, { A = 2 } },
  ["trialbox.Time"] = { "1m", "2m" }, ["trialbox.Size"] = { "100M", "200M" },
  ["trialbox.Files"] = { "one", "two" }, ["trialbox.Secrets"] = { { S = { env = "A" } }, { S = { env = "B" } } },
  ["trialbox.BuildLimits"] = { { pids = 99 }, { pids = 98 } }, ["trialbox.Hook[]"] = { {}, { on_step = print } },
  ["trialbox.Allow"] = { { allow = "a.example" }, { allow = "b.example" } },
  run = { "true", "echo" }, ready = { "true", "echo" }, verify = functions, solution = functions,
  before = functions, after = functions, health = functions,
  on_start = functions, on_step = functions, on_finish = functions,
  id = { "one", "two" }, repos = { "one", "two" }, fixtures = { "one", "two" }, setup = { "true", "echo" },
  environment = { { path = "one" }, { path = "two" } }, meta = { { n = 3 }, { n = 3.0 } },
  cpus = { 1, 2 }, pids = { 98, 99 }, user = { "root", "nobody" }, ["Environment.user"] = { "root", "agent" },
  workdir = { "/one", "/two" }, default_workdir = { "/app", "/src" }, default_user = { "root", "nobody" },
  include = { "file", "Dockerfile" }, exclude = { "file", "Dockerfile" }, ref = { "HEAD", "HEAD~" },
  image = { "a.invalid/x", "b.invalid/x" }, dockerfile = { "one/Dockerfile", "two/Dockerfile" },
  archive = { "/media/tiny.tar", "one.tar" }, swap = { { ["*"] = "tiny" }, { tiny = "tiny" } },
  ["Base.target"] = { "first", "second" }, base = { "system", "tiny" },
  ["Environment.services"] = { { run = "one" }, { run = "two" } }, limits = { { pids = 99 }, { pids = 98 } },
  ["Environment.network"] = { { allow = "a.example" }, { allow = "b.example" } },
  ["Network.services"] = { { db = { address = "db:1" } }, { db = { address = "db:2" } } }, address = { "db:1", "db:2" },
  containers = { { db = { run = "one" } }, { db = { run = "two" } } }, ["Container.after"] = { "one", "two" },
  restart = { "always", "on-failure" }, ["Container.forward"] = { { one = 1 }, { one = 2 } },
  ["Service.entrypoint"] = { "if any", "required" },
  ["Environment.forward"] = { { db = 1 }, { db = 2 } }, ["Volume.at"] = { "/one", "/two" },
  volumes = { { { name = "a", at = "/v" } }, { { name = "b", at = "/v" } } },
  entrypoint = { "one", "two" }, aliases = { "a", "b" }, inputs = { "one", "two" }, collect = { "one", "two" },
  ["VerifierInput.path"] = { "/tmp/one", "/tmp/two" },
  turns = { { { prompt = "one" } }, { { prompt = "two" } } }, turn_score = { "mean", "last" },
  min_scores = { { a = 1 }, { a = 2 } }, simulated_user = functions, ["SimulatedUser.run"] = functions,
  ["SimulatedUser.budget"] = { { calls = 1 }, { calls = 2 } },
  conda = { "conda-one", "conda-two" }, venv = { "venv-one", "venv-two" },
  scratch = { "disk", "memory" }, sandbox = { "fresh", "same" }, steps = { "gateway", "agent" },
  target = { "local", "slurm" }, on = { "local", "slurm" }, options = { "--qos=a", "--qos=b" },
  judge = { { provider = "lab", model = "m" }, { provider = "lab", model = "n" } },
  provider = { "lab", "other" }, models = { "m", "n" }, extra_models = { "m", "n" }, solves = { true, false },
  tools = { { t = { text = "one" } }, { t = { text = "two" } } }, skills = { "one", "two" },
  mcp = { { s = { run = "one" } }, { s = { run = "two" } } },
  api = { "anthropic", "gemini" }, ["Provider.url"] = { url, url .. "1" }, headers = { { a = "1" }, { a = "2" } },
  credentials = { "entra", "google" }, region = { "us", "eu" }, project = { "p", "q" },
  long = { { input = 1, output = 1, above = 1 }, { input = 1, output = 1, above = 2 } },
  trial = { { calls = 1 }, { calls = 2 } }, ["Budgets.run"] = { { calls = 1 }, { calls = 2 } },
  budget = { { trial = { calls = 1 } }, { trial = { calls = 2 } } },
  tasks = { { id = "one" }, { id = "two" } }, treatments = { { id = "one" }, { id = "two" } },
  agents = { { id = "one", run = "true" }, { id = "two", run = "true" } },
  providers = { { lab = { api = "anthropic", url = url } }, { lab = { api = "gemini", url = url } } },
  prices = { { m = rates }, { m = { input = 2, output = 1 } } },
}

local chosen = os.getenv "CASE"
for _, record in ipairs(kinds.records) do
  local class = record.name:match("%w+$")
  for _, key in ipairs(elsewhere[class] and {} or record.keys) do
    local name = key[1]:gsub("%?$", "")
    local case = class .. "." .. name
    local pair = assert(samples[case] or samples[name] or samples[key[2].name], "no values for " .. case)
    local place = assert(places[class], "no place for " .. class)
    local left_out = class == "Target" or key.left_out and not key.left_out:find("files that it leads to")
    if not chosen then print(case .. " " .. (left_out and "same" or "differs")) end
    if case == chosen then place(name)[name] = pair[tonumber(os.getenv "SIDE")] end
  end
end
if task.turn_score then task.turns = { { prompt = "p" } } end
if agent.venv or agent.conda then agent.run = "python -V" end
if agent.solves ~= nil then task.solution = "true" end
return tb.experiment(e)
