-- Agents that are programs from npm: fetched once for each version, and run only in a sandbox.
local tb = require "trialbox"
local cache = require "trialbox.programs.cache"
local models = require "trialbox.models"

---@class trialbox.Launch
---@field trial trialbox.Trial
---@field effort? string|integer
---@field api string the provider's; where that has both of OpenAI's, the one to use
---@field home string the program's own folder
---@field variables table<string, string> the trial's
---@field servers table<string, { command?: string, url?: string, type?: string }> the treatment's MCP servers

---@class trialbox.Program: trialbox.ModelAgentKind
---@field keys? string[]
---@field package string
---@field version string the default one
---@field efforts? string[] if it does not take any word or number
---@field entries string[] shell patterns below node_modules; the first that matches is run
---@field unused? string[] patterns as in .gitignore, for what trials need not get of node_modules
---@field home string its own folder, below HOME
---@field bring? fun(options: table): trialbox.Fixture what else it needs under /agent
---@field prepare fun(launch: trialbox.Launch): string[], trialbox.Variables, table<string, string>?
---@field check_start? fun(sandbox: trialbox.Sandbox, launch: trialbox.Launch, command: string[], env: table)
---@field watch fun(event: table, trial: trialbox.Trial): boolean? whether the model has replied
---@field session fun(event: table): any the conversation's id, if this event gives it
---@field resume fun(session: string): string[] the last arguments, which make it continue that conversation
---@field check_event? fun(event: table, trial: trialbox.Trial) raises if the program has not started properly
---@field check_error_line? fun(line: string, trial: trialbox.Trial) likewise

local MOUNTED = "/agent/program"
local SESSION = "trialbox.session"

local function fetch(package, version)
  local folder = ("%s/%s@%s"):format(cache.folder "programs", package:match("[^/]*$"), version)
  local command = ("sh %s %s %s"):format(tb.quote(tb.built_in .. "/trialbox/programs/fetch.sh"),
    tb.quote(package .. "@" .. version), tb.quote(folder))
  local fetched, _, status = os.execute(command)
  if not fetched then
    tb.fail(("can't fetch %s@%s%s"):format(package, version,
      status == 127 and ": npm is not installed" or " from npm"))
  end
  return folder .. "/node_modules"
end

local function find_entry(program, folder)
  for _, pattern in ipairs(program.entries) do
    local found = tb.glob(pattern, folder)[1]
    if found then return MOUNTED .. "/node_modules" .. found:sub(#folder + 1) end
  end
  tb.fail(("%s holds no program for this machine"):format(folder))
end

local function check_options(program, options)
  local name = "tb.agents." .. program.name
  local version = options.version or models.default_version(program.name, program.version)
  if type(version) ~= "string" or not version:find("^%d+%.%d+%.%d+[%w.-]*$") then
    tb.fail(('%s: `version` must be an exact one, such as "%s"'):format(name, program.version))
  end
  if options.effort and not models.admits(program.efforts, options.effort) then
    tb.fail(("%s: `effort` must be one of %s"):format(name, table.concat(program.efforts, ", ")))
  end
  return version
end

--- Gives the program its settings and the treatment's skills. Returns its arguments and variables.
local function set_up(program, sandbox, launch)
  local variables = launch.variables
  local servers = variables.TRIALBOX_MCP and assert(sandbox:read(variables.TRIALBOX_MCP))
  launch.servers = servers and tb.json.decode(servers).mcpServers or {}
  launch.trial.mcp_servers = launch.servers
  local home = variables.HOME .. "/" .. program.home
  launch.home = home
  local args, env, files = program.prepare(launch)
  local made = sandbox:run({ "sh", "-c", 'mkdir -p "$1/skills" && { [ -z "$TRIALBOX_SKILLS" ] || '
    .. 'cp -R "$TRIALBOX_SKILLS/." "$1/skills"; }', "sh", home }, { quiet = true })
  if not made.ok then error(made.stderr, 0) end
  for name, text in pairs(files or {}) do sandbox:write(home .. "/" .. name, text) end
  for name in pairs(env) do env[name] = variables[name] or env[name] end
  return args, env
end

--- After the model's first reply, the agent itself may have broken the program or written to its output. So no
--- failure is an error then.
local function run(program, argv, env, sandbox, trial)
  local replied, is_first = false, (trial.turn or 1) == 1
  if not trial.continuing then trial[SESSION] = nil end
  local result = sandbox:run(argv, { agent = true, stdin = trial.prompt, env = env,
    on_error_line = program.check_error_line and function(line)
      if is_first and not replied then program.check_error_line(line, trial) end
    end,
    on_line = function(line)
      local event = tb.json.decode(line)
      if type(event) ~= "table" then return end
      if is_first and not replied and program.check_event then program.check_event(event, trial) end
      if program.watch(event, trial) then replied = true end
      local session = program.session(event)
      if type(session) == "string" and #session < 100 and session:find("^%w[%w_-]*$") then
        trial[SESSION] = session
      end
    end })
  if not is_first then return end
  -- A program that never reached its model says nothing about the task. 137 is the memory limit.
  if not (replied or result.ok or result.timed_out or result.exit_code == 137 or trial:model_ending()) then
    trial:error(("agent %s: it ended with status %d before any reply from the model: %s%s")
      :format(trial.agent, result.exit_code, result.stdout:sub(-700), result.stderr:sub(1, 1500)))
  end
end

--- Returns the function that makes an agent of the program.
---@param program trialbox.Program
---@return fun(options: trialbox.AgentProgramOptions): trialbox.Agent
return function(program)
  program.keys = tb.join(program.keys, { "args", "node" })
  return function(options)
    local agent = models.agent(program, options)
    local version = check_options(program, options)
    -- A run that is opened again has the program in its store, and needs neither npm nor the cache.
    local folder = tb.pin(("npm %s@%s"):format(program.package, version),
      function() return fetch(program.package, version) end)
    local entry = find_entry(program, folder)
    agent.files = tb.join(agent.files, { path = folder, at = "program/node_modules", exclude = program.unused },
      options.node and { path = options.node, at = "node" }, program.bring and program.bring(options))
    local node = entry:find("%.js$") and (options.node and "/agent/node/bin/node" or "node") or nil
    -- A trial's digest covers what `run` holds, so that is not all of `options`, with its list of models.
    local effort, more_args = options.effort, options.args
    local openai_api = models.choose_openai_api(program, agent.provider, rawget(options, "api"))
    function agent.run(sandbox, trial)
      local variables = models.begin(sandbox, trial, version, effort)
      local launch = { trial = trial, effort = effort, variables = variables,
        api = trial.api == "openai" and openai_api or trial.api }
      local args, env = set_up(program, sandbox, launch)
      if program.check_start and (trial.turn or 1) == 1 then
        program.check_start(sandbox, launch, tb.join(node, entry), env)
      end
      local resume = trial.continuing and trial[SESSION] and program.resume(trial[SESSION])
      run(program, tb.join(node, entry, args, more_args, resume), env, sandbox, trial)
    end
    return agent
  end
end
