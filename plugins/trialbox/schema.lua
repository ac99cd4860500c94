-- Every key of an experiment: its kind, its meaning, its default and how it merges.
--
-- This is the one place for them. The annotations in types.lua and the reference in docs/lua.md are
-- written from it, and a trial's digest covers each key that has no `left_out`.
local engine = require "trialbox.engine"
local kinds = require "trialbox.plan.kinds"
local providers = require "trialbox.plan.providers"
local values = require "trialbox.plan.values"

local fail, must, record, refine, merged = kinds.fail, kinds.must, kinds.record, kinds.refine, kinds.merged
local list, map, choice, callback = kinds.list, kinds.map, kinds.choice, kinds.callback
local bytes, name, flag, count = kinds.bytes, kinds.name, kinds.flag, kinds.count
local strings, variables, command, time = values.strings, values.variables, values.command, values.time
local limit, size, amount, user = values.limit, values.size, values.amount, values.user

local MIB = 1 << 20
local TURNS_MAX = 32
local SERVICES_MAX, CONTAINERS_MAX, INPUTS_MAX, COLLECT_MAX = 16, 16, 64, 16

-- Why a key is left out of the digest.
local BY_CONTENTS = "the files that it leads to are in it"
local SECRET = "it says only where a secret is kept"
local CHOOSES = "it names or chooses trials, and changes none"
local SCHEDULES = "it says only where or how soon trials run"

local NO_GPU = { gpus = "a sandbox has no GPU" }
NO_GPU.gpu = NO_GPU.gpus

local schema = {}

--- What the whole experiment mentions, also in the tasks that a filter leaves out.
---@type { secrets: { name: string, env?: string, file?: string }[], urls: string[], locations: string[][] }
schema.found = { secrets = {}, urls = {}, locations = {} }

-- What plugins give to the engine during a trial

schema.Command, schema.Variables = command, variables

local line_callback = refine(callback "fun(line: string)", function() return true end)

schema.RunOptions = record("RunOptions", {
  { "stdin?", bytes, "Its input" },
  { "env?", variables, "More variables" },
  { "cwd?", name, "Its folder" },
  { "time?", time, "A limit of its own" },
  { "output?", size, "How much of each stream is returned. Default `limits.output`." },
  { "on_line?", line_callback, "Gets each line of standard output as it comes" },
  { "on_error_line?", line_callback, "The same for standard error" },
  { "quiet?", flag, "An agent's command makes no steps, and a verifier's output is not kept" },
  { "agent?", flag,
    "It is the agent itself: it may write to `$TRIALBOX_STEPS`, and its output and status are the trial's" },
})

local asked_provider = refine(name, function(provider)
  local refusal = providers.refusal(provider)
  must(not refusal, refusal)
end)

schema.Question = record("Question", {
  { "provider", asked_provider, "One of the experiment's" },
  { "model", name, "One of the provider's" },
  { "system?", bytes, "The system prompt" },
  { "prompt", bytes, "The message" },
})

-- Repos and fixtures

local Input = record("Input", {
  about = "See [Inputs](inputs.md).",
  { "at?", refine(name, function(path)
    local at = must(engine.clean_path(path), 'may not hold ".."; an absolute path leads outside the workspace')
    return path:find("/$") and at:find("[^/]$") and at .. "/" or at
  end), "Where it goes in the workspace, or an absolute path" },
  { "include?", strings, "Patterns as in `.gitignore`: only these files" },
  { "exclude?", strings, "Not these" },
})

local Repo = values.shorthand(record("Repo", {
  parent = Input, located = true,
  { "url", refine(name, function(url) table.insert(schema.found.urls, url) end),
    "A URL, a path, or a name in your library", left_out = BY_CONTENTS },
  { "ref?", name, "A branch, tag or commit. Default `HEAD`.", left_out = BY_CONTENTS },
  { "history?", flag, "`false` gives the one commit alone", default = true },
}), "url", "string|trialbox.Repo")

local Fixture = refine(values.shorthand(record("Fixture", {
  parent = Input, located = true,
  { "path?", name, "A file, folder or archive", left_out = BY_CONTENTS },
  { "text?", bytes, "A file's contents, in place of `path`" },
  { "executable?", flag, "Makes its files runnable" },
  { "unpack?", flag, "Whether `path` is an archive. By default its name decides." },
  { "keep_history?", flag, "Leave the git repos in it uncut" },
}), "path", "string|trialbox.Fixture"), function(fixture)
  if (fixture.path == nil) == (fixture.text == nil) then fail('needs either "path" or "text"') end
  if fixture.text and not (fixture.at or ""):find("[^/]$") then fail('a text needs "at", the name of its file') end
end)

-- One path alone means that folder's contents.
local files = refine(list({ name = "", check = function(written)
  return (type(written) == "table" and rawget(written, "url") ~= nil and Repo or Fixture).check(written)
end }, "trialbox.Files"), function(inputs, written)
  if type(written) ~= "table" then inputs[1].at = "" end
end)

-- Environments

local Allow = record("Allow", {
  { "allow?", values.allowed_hosts, '[Hosts](connections.md#hosts) that may be reached. `"*"` is the public web.' },
})
local build_network = { name = Allow.name, check = record(nil, { { "allow?", values.hosts, "" } }).check }

local BuildLimits = record("BuildLimits", {
  about = "See [Environments](environments.md#setup) for the defaults.", refused = NO_GPU,
  { "memory?", values.resource "memory", "Of all its processes" },
  { "disk?", values.resource "disk", "For all that it writes" },
  { "cpus?", values.resource "cpus", "How many it runs on" },
  { "pids?", values.resource "pids", "Processes and threads at once" },
})

local Base = record("Base", {
  about = "An image, from one of `image`, `dockerfile` and `archive`.", located = true,
  { "image?", name, "A registry reference" },
  { "dockerfile?", name, "A path" },
  { "archive?", name, "A root file system, OCI or `docker save` archive" },
  { "context?", name, "The folder that `COPY` reads" },
  { "target?", name, "The stage to build" },
  { "args?", variables, "Values for `ARG`" },
  { "swap?", { name = "table<string, string>", check = variables.check },
    'Local images, by the references that they stand for. `"*"` is any.' },
  { "network?", build_network, "What the build may reach" },
  { "time?", time, "The build's limit" },
  { "limits?", BuildLimits, "For each `RUN`" },
  { "default_user?", name, "For an image with no `USER`" },
  { "default_workdir?", values.workdir, "For an image with no `WORKDIR`" },
  { "keep_history?", flag, "Leave the git history in the image's workspace uncut" },
})

-- The system base is `false`, and one of the user's images has its `name`.
local base = { name = "string|" .. Base.name, check = function(written)
  if type(written) == "string" then
    local image = { name = name.check(written), where = kinds.where(written) }
    return written ~= "system" and setmetatable(image, { left_out = Base.left_out })
  end
  if type(written) ~= "table" then kinds.expected([["system", an image's name or a table]], written) end
  local image = Base.check(written)
  local sources = (image.image and 1 or 0) + (image.dockerfile and 1 or 0) + (image.archive and 1 or 0)
  if sources ~= 1 then fail("%s one of `image`, `dockerfile` and `archive`", sources > 1 and "give only" or "needs") end
  if not image.dockerfile and (image.context or image.target or next(image.args or {})) then
    fail("`context`, `target` and `args` are only for a `dockerfile`")
  end
  return image
end }

local Setup = values.shorthand(record("Setup", {
  located = true,
  { "run", list(command, "string|trialbox.Command[]"), "A command, or a list of them" },
  { "network?", build_network, "What they may reach" },
  { "user?", user, "Who runs them" },
  { "env?", variables, "For them alone" },
  { "time?", time, "Their limit" },
  { "limits?", BuildLimits, "For their sandbox" },
}), "run", "trialbox.Setup|string|trialbox.Command[]")

local setup = kinds.or_false { name = Setup.name, check = function(written)
  if type(written) ~= "table" and type(written) ~= "string" then
    kinds.expected("a command, a table or false", written)
  end
  local checked = Setup.check(written)
  checked.name = values.summarize(must(checked.run[1], "`run` may not be empty"))
  return checked
end }

local Service = refine(record("Service", {
  about = "A program in the trial's own sandbox.",
  { "id?", name, "Its name in messages" },
  { "run?", command, "Starts it" },
  { "entrypoint?", kinds.choice { "if any", "required" },
    "`run` follows the image's ENTRYPOINT. If that is `required` and the image has none, the service is left out." },
  { "ready?", command, "Tried until it succeeds" },
  { "port?", values.port, "It is ready once this accepts connections" },
  { "user?", user, "Who runs it" },
  { "env?", variables, "For it alone" },
  { "time?", time, "How long it may take to be ready", default = 60 * 1000 },
  { "interval?", time, "Between tries" },
}), function(service)
  local argv = must(service.run or service.ready, "needs `run` or `ready`")
  service.name = service.id or values.summarize(argv)
end)

-- A service takes the place of an earlier one with its id.
local function merge_services(earlier, later)
  local services, places = {}, {}
  for _, service in ipairs(values.join(earlier, later)) do
    local place = places[service.id] or #services + 1
    services[place], places[service.id or service] = service, place
  end
  return services
end

local services = merged(refine(list(Service), function(given)
  if #given > SERVICES_MAX then fail("may have at most %d services", SERVICES_MAX) end
  for i, service in ipairs(merge_services(nil, given)) do
    if service ~= given[i] then fail('has the id "%s" twice', service.id) end
  end
end), merge_services)

local Limits = record("Limits", {
  about = "See [The sandbox](sandbox.md#limits) for the defaults.", merged = true, refused = NO_GPU,
  { "time?", limit "time", "The agent's" },
  { "memory?", limit "memory", "Of all its processes" },
  { "disk?", limit "disk", "For all that it writes" },
  { "cpus?", limit "cpus", "How many it runs on" },
  { "pids?", limit "pids", "Processes and threads at once" },
  { "output?", size, "What is kept of each of its streams", default = 32 * MIB },
  { "changes?", size, "What is kept of its changes", default = 256 * MIB },
  -- They pass through the host's memory.
  { "artifacts?", refine(size, function(most) must(most <= 1024 * MIB, "may be at most 1G") end),
    "What is kept of its artifacts", default = 64 * MIB },
})

local LiveService = refine(record("LiveService", {
  about = "A server outside the sandbox. See [Connections](connections.md#live-services).",
  { "address", values.address, "`HOST:PORT`, or the path of a Unix socket" },
  { "port?", count, "On the trial's loopback" },
  { "concurrency?", count, "Trials that may use it at once. Default 1.", default = 1 },
  { "before?", callback "fun(trial: trialbox.Trial): trialbox.Variables|boolean|nil",
    "Runs on the host before the agent, and may return variables" },
  { "after?", callback "fun(trial: trialbox.Trial)", "Runs on the host after the verifier" },
  { "health?", callback "fun(trial: trialbox.Trial): boolean?", "Whether the service is well" },
}), function(service)
  local port, model, proxy = service.port or engine.port(service.address), engine.MODEL_PORT, engine.PROXY_PORT
  if not port or port > 65535 or port == model or port == proxy then
    fail("needs a `port` for the trial's loopback: 1 to 65535, but not %d or %d", model, proxy)
  end
  service.port = port
end)

local Network = record("Network", {
  parent = Allow, merged = true,
  { "services?", map(kinds.or_false(LiveService)), "By name. `false` removes one." },
})

local Secret = record("Secret", {
  about = "Where a [secret](connections.md#secrets) is read: one of these.",
  { "env?", name, "A variable of yours" },
  { "file?", values.host_path, "A file of yours", left_out = SECRET },
})

local secrets = map({ name = "", check = function(written)
  values.check_variable_name()
  if written == false then return false end
  local secret = type(written) == "table" and Secret.check(written) or {}
  if (secret.env == nil) == (secret.file == nil) then
    fail('must be { env = "NAME" } or { file = "PATH" }, since the experiment file is kept with the run')
  end
  table.insert(schema.found.secrets, { name = kinds.key(), env = secret.env, file = secret.file })
  return secret
end }, "trialbox.Secrets")

local Target = values.shorthand(record("Target", {
  { "on?", refine(name, function(on) must(engine.check_target(on)) end),
    '`"local"`, `"slurm"` or `"ssh://[USER@]HOST[:PORT]"`' },
  { "partition?", name, "Slurm's" },
  { "account?", name, "Slurm's" },
  { "options?", values.each(engine.check_sbatch_option), "Further long options of `sbatch`" },
  { "workers?", count, "How many Slurm jobs share the trials" },
  { "program?", name, "The path of `trialbox` there" },
  { "env?", strings, "Names of your variables that go along" },
}), "on", "string|trialbox.Target")

local location = refine(list(name, strings.name), function(patterns)
  must(patterns[1], "must name a location, or list several")
  table.insert(schema.found.locations, patterns)
end)

local artifacts = merged(values.paths, values.union)

local aliases = list(refine(name, values.check_container_name), strings.name)

local forward = map(list(values.port), "table<string, integer|integer[]>")

local Volume = record("Volume", {
  about = "A folder that several of a trial's sandboxes share; see [Containers](containers.md#volumes).",
  located = true,
  { "name", refine(name, values.check_volume_name), "Those that give the same name have the same folder" },
  { "at", values.workdir, "Its path in this sandbox" },
  { "read_only?", flag, "For this sandbox" },
})

local volumes = merged(list(Volume), values.join)

local Container = record("Container", {
  about = "A further sandbox of the trial, which the others reach by its name.",
  located = true, merged = true, refused = NO_GPU,
  { "base?", base, "As an environment's" },
  { "entrypoint?", values.command_or_none, "Default: the image's `ENTRYPOINT`" },
  { "run?", values.command_or_none, "Follows the entrypoint. With neither, it is the image's `CMD`." },
  { "env?", variables, "For it alone" },
  { "secrets?", secrets, "Likewise, and masked in the record" },
  { "user?", user, "Who runs its commands" },
  { "workdir?", values.workdir, "Where they start" },
  { "limits?", kinds.without(Limits, { time = "a container lasts as long as its trial",
    changes = "a container's changes are not kept; see `artifacts`" }), "Its own" },
  { "fixtures?", merged(list(Fixture), values.join), "A string is a `path`" },
  { "volumes?", volumes, "Folders that it shares with other sandboxes" },
  { "artifacts?", artifacts, "Files and folders to keep from it" },
  { "network?", Allow, "Its own way out. Default: none." },
  { "port?", values.port, "It is ready once this accepts connections" },
  { "ready?", kinds.or_false(command), "Tried in it until it succeeds. Default: the image's `HEALTHCHECK`." },
  { "time?", time, "How long it may take to be ready. Default: 1 minute, or more if its `HEALTHCHECK` allows that." },
  { "timeout?", time, "Of each try" },
  { "interval?", time, "Between tries" },
  { "after?", strings, "It starts once these containers are ready, or with `main` the services" },
  { "once?", flag, "It is ready when it has ended with status 0" },
  { "restart?", choice { "always", "on-failure" }, "When its command is started again. Default: never." },
  { "aliases?", aliases, "Further names" },
  { "forward?", forward, "Ports of its loopback that lead to those of other sandboxes, by their names" },
  { "networks?", strings, 'It reaches those that are on one of these too. Default `"default"`.' },
})

local containers = map(kinds.or_false(refine(Container, function() values.check_container_name(kinds.key()) end)))

local Environment = record("Environment", {
  about = "See [Experiments](experiments.md#environments) and [Environments](environments.md).",
  merged = true, refused = NO_GPU,
  { "base?", base, '`"system"` (default), an image\'s name, or how to get one' },
  { "fixtures?", list(Fixture), "They come before those of its experiment, task or treatment", left_out = BY_CONTENTS },
  { "setup?", setup, "Runs once, and every trial starts from its outcome. `false` drops earlier ones." },
  { "services?", services, "Started in the sandbox before the agent" },
  { "containers?", containers, "Further sandboxes, by name. They merge key by key, and `false` removes one." },
  { "aliases?", aliases, "Names by which its containers reach this sandbox, beside `main`" },
  { "networks?", strings, "As a container's" },
  { "forward?", forward, "Likewise" },
  { "volumes?", volumes, "Likewise" },
  { "conda?", name, "A conda environment, pinned and mounted at its own path" },
  { "venv?", name, "A Python venv, likewise" },
  { "env?", variables, "For the agent and the verifier" },
  { "path?", merged(strings, function(earlier, later) return values.join(later, earlier) end),
    "Folders to put before `PATH`" },
  { "workdir?", values.workdir, "The workspace's path. Default: the image's, or `/workspace`." },
  { "user?", user, "Who runs the commands: a name, or `UID[:GID]`" },
  { "root?", refine(flag, function(root) return root and must(engine.check_root()) end),
    "Run as the sandbox's root, if the policy allows" },
  { "limits?", Limits, "For each sandbox" },
  { "scratch?", choice { "disk", "memory" }, 'Where writes go. Default `"disk"`.', default = "disk" },
  { "shared?", merged(values.each(engine.check_shared), values.union),
    "The site's shared folders, which appear under `/shared`" },
  { "network?", Network, "Default: loopback alone" },
  { "secrets?", secrets, "Variables that are masked in the record" },
  { "artifacts?", artifacts, "Files and folders to keep from the agent's sandbox" },
  { "target?", Target, "Where the run goes. A string is its `on`.", left_out = SCHEDULES },
  { "location?", location, "Patterns, one of which the policy's `location` must match", left_out = SCHEDULES },
})

local environment = refine(Environment, function(given)
  if given.user and given.root ~= nil then fail("give `user` or `root`, not both") end
end)

local Contribution = record("Contribution", {
  about = "What an experiment, a task and a treatment may each add, in that order.",
  { "environment?", environment, "Merged over those before it" },
  { "env?", variables, "Short for `environment.env`" },
  { "secrets?", secrets, "Short for `environment.secrets`" },
  { "artifacts?", artifacts, "Short for `environment.artifacts`" },
  { "repos?", list(Repo), "A string is a `url`" },
  { "fixtures?", list(Fixture), "A string is a `path`" },
})

-- Tasks

local function at_most(most, kind)
  return refine(kind, function(items) must(#items <= most, ("may have at most %d"):format(most)) end)
end

local VerifierInput = refine(values.shorthand(record("VerifierInput", {
  { "path", refine(values.path, function(path)
    must(path ~= "/", "may not be /")
    for _, own in ipairs { "/dev", "/proc", "/sys", "/verify" } do
      must((path .. "/"):sub(1, #own + 1) ~= own .. "/", "may not lie in " .. own)
    end
  end), "A file or folder. A relative path starts in the agent's workspace." },
  { "container?", name, "Where it is. Default `main`, the agent's sandbox." },
  { "exclude?", strings, "Patterns as in `.gitignore`: not these of a folder's files" },
  { "external_links?", flag, "`false` leaves out the links that lead outside the inputs" },
}), "path", "string|trialbox.VerifierInput"), function(input)
  must((input.container or "main") == "main" or input.path:find("^/"), "in a container, `path` must be absolute")
end)

local Collect = values.shorthand(record("Collect", {
  about = "A command that runs after the agent. If it fails, the trial is graded all the same.",
  { "run", command, "The command" },
  { "container?", name, "Where it runs. Default `main`, the agent's sandbox." },
  { "user?", user, "Who runs it" },
  { "time?", limit "time", "Its limit", default = 60 * 1000 },
}), "run", "trialbox.Collect|trialbox.Command")

local verifier_environment = refine(kinds.without(environment, {
  network = "give it as the verifier's own `network`", secrets = "give them as the verifier's own `secrets`",
  artifacts = "give them as the verifier's own `artifacts`",
  target = "a run has one target", location = "give it in the task's environment",
}), function(given) must(not (given.limits or {}).time, "give `limits.time` as the verifier's own `time`") end)

local Verifier = values.shared(refine(values.shorthand(record("Verifier", {
  about = "See [Grading](grading.md).",
  { "run", values.action,
    "A command passes with status 0. A function returns a boolean, a score or a [Verdict](#verdict)." },
  { "files?", files, "Hidden files, at `/verify` by default" },
  { "changes?", strings, "Patterns: only these changes of the agent's reach it" },
  { "protect?", strings, "Patterns: no change to these does" },
  { "restore?", strings, "Patterns: those of these that were there stay as they were" },
  { "diff_only?", flag, "Only the trial's diff reaches it: not `.git`, what git ignores, or other software" },
  { "sandbox?", choice { "fresh", "same" }, "A new sandbox (default), or the agent's", default = "fresh" },
  { "environment?", verifier_environment,
    "A [sandbox of its own](grading.md#a-verifier-with-its-own-environment)" },
  { "inputs?", at_most(INPUTS_MAX, list(VerifierInput)), "All of the trial's files that its own `environment` gets" },
  { "collect?", at_most(COLLECT_MAX, list(Collect)), "Commands that run first, in the trial's sandboxes" },
  { "clear?", list(values.own_path, strings.name), "Paths that are removed before `files` arrive" },
  { "clear_only_new?", flag, "`clear` leaves a path that the task's start has" },
  { "private?", values.own_path, "A new, empty folder that the agent's processes can't write to by that path" },
  { "user?", user, "Who runs it" },
  { "network?", refine(Allow, function(network) must(network.allow, '"allow" is missing') end),
    "In place of the agent's hosts" },
  { "env?", variables, "For the verifier alone" },
  { "secrets?", secrets, "For the verifier alone" },
  { "artifacts?", values.paths, "Files and folders to keep from its sandbox" },
  { "judge?", record(nil, { { "provider", asked_provider, "" }, { "model", name, "" } }),
    "Whom it will ask, so that this is checked before the run" },
  { "time?", limit "time", "Default 10 minutes. Running past it fails." },
  { "pass_score?", kinds.number, "The least score that passes. Default 1.", default = 1 },
  { "controls?", kinds.flag,
    "Whether it is also run [for comparison](verdicts.md#controls). Default: unless it has a judge or live service." },
  { "test_grader?", kinds.flag, "Set by the test graders, for which changes to tests are held back" },
}), "run", "trialbox.Verifier|" .. values.action.name), function(verifier)
  if verifier.inputs and not verifier.environment then fail("`inputs` are for a verifier with an `environment`") end
  must(not verifier.environment or verifier.sandbox ~= "same", 'give `environment` or `sandbox = "same"`, not both')
  if verifier.sandbox == "same" and (verifier.changes or values.join(verifier.protect, verifier.restore)[1]) then
    fail("in the agent's own sandbox no change can be held back; drop "
      .. '`sandbox = "same"`, or `changes`, `protect` and `restore`')
  end
  if verifier.diff_only and (verifier.environment or verifier.sandbox == "same") then
    fail("`diff_only` is for a fresh sandbox of the task's own environment")
  end
end))

local Solution = values.shared(values.shorthand(record("Solution", {
  { "run", values.action, "Does the task" },
  { "files?", files, "They appear at `/solution`, for it alone" },
}), "run", "trialbox.Solution|" .. values.action.name))

local Budget = record("Budget", {
  { "calls?", count, "To models" },
  { "tokens?", { name = "number", check = count.check }, "Input and output" },
  { "cost?", amount, "US dollars" },
})

local TurnSetup = values.shorthand(record("TurnSetup", {
  { "run", command, "The command" },
  { "time?", limit "time", "Its limit. Default 5 minutes.", default = 5 * 60 * 1000 },
}), "run", "trialbox.TurnSetup|trialbox.Command")

local turns = refine(list(record("Turn", {
  about = "One of a task's prompts. See [Turns](turns.md).", located = true,
  { "id?", { name = "string|integer", check = values.id.check }, "Its name in results. Default: its number." },
  { "prompt", bytes, "What the agent is told" },
  { "new_conversation?", flag, "The agent starts with no memory of earlier turns" },
  { "fixtures?", list(Fixture), "Files that arrive before it" },
  { "setup?", TurnSetup, "Runs after they have arrived" },
  { "time?", limit "time", "The agent's limit. Default `limits.time`." },
  { "verify?", Verifier, "Grades the work as this turn leaves it" },
  { "min_score?", kinds.number, "Below this score, later turns don't count" },
  { "min_scores?", map(kinds.number), "Likewise for named scores" },
  { "solution?", Solution, "Does this turn. Its files appear at `/tmp/solution`." },
})), function(given)
  must(#given > 0 and #given <= TURNS_MAX, ("must have 1 to %d"):format(TURNS_MAX))
  local seen = {}
  for i, turn in ipairs(given) do
    turn.id = turn.id or tostring(i)
    if seen[turn.id] then fail('has the id "%s" twice', turn.id) end
    seen[turn.id] = true
  end
end)

local SimulatedUser = refine(values.shorthand(record("SimulatedUser", {
  about = "Replies to the agent: a function, or a model. See [Turns](turns.md#a-user-who-answers).",
  { "run?", callback "fun(trial: trialbox.Trial, message: string, conversation: trialbox.Message[]): string?",
    "Returns the reply, or `nil` to end" },
  { "provider?", asked_provider, "One of the experiment's" },
  { "model?", name, "Plays the user" },
  { "prompt?", bytes, "Tells that model who the user is, and what they know and want" },
  { "replies?", refine(count, function(most) must(most <= 100, "may be at most 100") end),
    "The most after one prompt. Default 10.", default = 10 },
  { "budget?", Budget, "For its calls in one trial. Default: 5 million tokens.", default = { tokens = 5000000 } },
}), "run", "trialbox.SimulatedUser|function"), function(given)
  local played = given.provider and given.model and given.prompt
  must(given.run and not (given.provider or given.model or given.prompt) or not given.run and played,
    "needs either `run`, or `provider`, `model` and `prompt`")
end)

local Task = record("Task", {
  parent = Contribution, located = true,
  { "id", { name = "string|integer", check = values.id.check }, "Its name in results" },
  { "prompt?", bytes, "What the agent is told" },
  { "verify?", Verifier, "With none, a trial is `ungraded`" },
  { "solution?", Solution, "For `check --solve` and `tb.agents.solution`" },
  { "turns?", turns, "Several prompts, in place of `prompt` and `solution`" },
  { "turn_score?", choice { "mean", "last" }, 'Which turns count: all (`"mean"`, the default), or the last' },
  { "simulated_user?", SimulatedUser, "Answers the agent" },
  { "tags?", strings, "For `--tag`", left_out = CHOOSES },
  { "meta?", values.meta, "Your own data, for plugins and reports. It stays on the host." },
})

-- Arms

-- tb.experiment turns such a key into fixtures and variables (treatments.lua, venv/), so it never gets here.
local function spelled_out(kind)
  return { name = kind, check = function() fail("works only within tb.experiment { ... }") end }
end

local Agent = refine(record("Agent", {
  located = true,
  { "id?", values.id, "Its name in results. `tb.agents` gives a default." },
  { "run?", values.action, "The agent itself" },
  { "solves?", flag, "Run the task's `solution` in place of `run`" },
  { "files?", files, "They appear at `/agent`, which is on `PATH`" },
  { "env?", variables, "For the agent alone" },
  { "venv?", spelled_out "string", "A Python venv for the [agent alone](agents.md#your-own-python-agent)" },
  { "conda?", spelled_out "string", "A conda environment, likewise" },
  { "provider?", name, "Whose models it may call" },
  { "program?", name, "Set by `tb.agents` for a [subscription](providers.md#subscriptions): the program that it is" },
  { "models?", refine(strings, function(models)
    local once = values.union(nil, models)
    for i, model in ipairs(models) do
      if once[i] ~= model then fail('names "%s" twice', model) end
    end
  end), "An arm is made for each" },
  { "extra_models?", strings, "Further models that it may call" },
  { "continues?", flag, "It recalls earlier [turns](turns.md#what-an-agent-gets), and gets only the new message" },
  { "steps?", choice { "reasoning", "gateway", "agent" },
    "What the gateway adds to the steps: reasoning (default), all, or nothing" },
}), function(agent)
  must(agent.id, '"id" is missing')
  must(agent.solves or agent.run, '"run" is missing')
  local refusal = providers.refusal(agent.provider, agent.program)
  must(not refusal, refusal)
end)

local hooks = list(record("Hook", {
  about = "See [Plugins](plugins.md#hooks).",
  { "on_start?", callback "fun(trial: trialbox.Trial)", "Before the agent starts" },
  { "on_step?", callback "fun(trial: trialbox.Trial, step: trialbox.Step)", "At each step, as it comes" },
  { "on_finish?", callback "fun(trial: trialbox.Trial, result: table)",
    "With the [result row](run-folder.md#result-rows), before it is recorded" },
}))

local Treatment = record("Treatment", {
  parent = Contribution, located = true,
  { "id", values.id, "Its name in results" },
  { "prompt?", bytes, "Added after the task's" },
  { "hooks?", hooks, "They watch its trials, after the experiment's" },
  { "tools?", spelled_out "table<string|integer, string|{ text: string }>", "Programs for `PATH`" },
  { "skills?", spelled_out "trialbox.Strings", "Folders that hold a `SKILL.md`" },
  { "mcp?", spelled_out "table<string, trialbox.McpServer>", "By name" },
})

-- Models

local apis = {}
for api in next, providers.APIS do apis[#apis + 1] = api end
table.sort(apis)

schema.providers = map(refine(record("Provider", {
  about = "See [Providers](providers.md).",
  { "api?", choice(apis), "What it speaks" },
  { "url?", values.url, "The base URL, with any query" },
  { "key_env?", values.key_variable, "The variable that holds your key", left_out = SECRET },
  { "key_file?", values.host_path, "Or the file", left_out = SECRET },
  { "key_header?", values.header_name, "The header that carries the key. Default: the API's own." },
  { "headers?", values.headers, "Further headers for each call" },
  { "credentials?", choice { "aws", "entra", "google" }, "In place of a key: [a cloud's own](clouds.md#credentials)",
    left_out = SECRET },
  { "region?", values.cloud_name, "Of Bedrock or Vertex" },
  { "project?", values.cloud_name, "Of Vertex" },
  { "concurrency?", count, "The most calls at once. Default 256.", default = 256, left_out = SCHEDULES },
  { "retries?", { name = "integer", check = amount.check }, "Further tries of a failed call. Default 6.", default = 6 },
}), function(provider)
  provider.name = kinds.key()
  providers.complete(provider)
  providers.complete_cloud(provider)
  must(not (provider.key_env and provider.key_file), "give `key_env` or `key_file`, not both")
  must(provider.url or not providers.KNOWN[provider.name], "needs `url`")
  must(provider.api and provider.url, "needs `api` and `url`")
  must(not provider.key_header or provider.key_env or provider.key_file, "`key_header` needs `key_env` or `key_file`")
end))

local Rates = record("Rates", {
  about = "US dollars for a million tokens.",
  { "input", amount, "Sent to the model" },
  { "output", amount, "Written by it" },
  { "cached?", amount, "Input read from its cache" },
  { "cache_write?", amount, "Input written to its cache" },
  { "cache_write_hour?", amount, "Input cached for an hour" },
})

local LongPrice = record("LongPrice", { parent = Rates, { "above", count, "Tokens of input" } })

schema.prices = map(record("Price", {
  parent = Rates,
  { "long?", LongPrice, "For calls with more input than its `above`" },
}))

schema.Experiment = record("Experiment", {
  about = "See [Experiments](experiments.md).", parent = Contribution,
  { "name?", values.id, "Default: the file's name", left_out = CHOOSES },
  { "trials?", count, "Repeats of each task and arm. Default 1.", default = 1, left_out = CHOOSES },
  { "verify?", Verifier, "For the tasks that have none" },
  { "tasks", values.unique(values.task(Task)), "What is to be done" },
  { "agents", values.unique(Agent), "Who does it" },
  { "treatments?", values.unique(Treatment), "What is varied. Default: one named `baseline`.",
    default = { { id = "baseline" } } },
  { "hooks?", hooks, "They watch every trial" },
  { "providers?", schema.providers, "By name" },
  { "prices?", schema.prices, "By model. The digest covers those that a trial's budget in money depends on." },
  { "budget?", record("Budgets", {
    { "trial?", Budget, "For each trial" },
    { "run?", Budget, "For all together", left_out = "a trial that it stops has no result, and is run again" },
  }), "What may be spent on models" },
})

schema.Contribution, schema.Environment, schema.Limits = Contribution, Environment, Limits
schema.Task, schema.Container = Task, Container
schema.SERVICES_MAX, schema.CONTAINERS_MAX = SERVICES_MAX, CONTAINERS_MAX

return schema
