-- A treatment's `tools`, `skills` and `mcp`, as the fixtures and variables that the engine knows.
local tb = require "trialbox"
local add_mcp = require "trialbox.mcp"
local usage = require "trialbox.usage"

local treatments = {}

local FOLDER = "/opt/treatment"

local function copy(original)
  local new = {}
  for key, value in pairs(original or {}) do new[key] = value end
  return new
end

local function check_name(what, name, pattern)
  if type(name) ~= "string" or #name > 64 or not name:find(pattern) then
    tb.fail(('"%s" can\'t be the name of %s'):format(name, what))
  end
  return name
end

-- Each of these adds to `treatment`, and returns the names of what it added.

local function add_tools(treatment, tools)
  local sources = {}
  for key, source in pairs(tools) do
    if type(source) ~= "string" then tb.options("a tool", source, { "text" }) end
    local name = type(source) == "string" and math.type(key) and source:match("[^/]*$") or key
    if sources[check_name("a tool", name, "^[%w_][%w_.+-]*$")] then
      tb.fail(('two tools are called "%s"'):format(name))
    end
    sources[name] = source
  end
  for _, name in ipairs(tb.keys(sources)) do
    local fixture = type(sources[name]) == "string" and { path = sources[name], unpack = false }
      or copy(sources[name])
    fixture.at, fixture.executable = FOLDER .. "/tools/" .. name, true
    table.insert(treatment.fixtures, fixture)
  end
  treatment.environment = copy(treatment.environment)
  treatment.environment.path = tb.join(FOLDER .. "/tools", treatment.environment.path)
  return tb.keys(sources)
end

local function add_skills(treatment, folders)
  local names = {}
  for _, folder in ipairs(tb.join(folders)) do
    if type(folder) ~= "string" then tb.fail("`skills` is a list of folders") end
    local file = folder .. "/SKILL.md"
    -- The agent gets the file as it is, and might pass over it in silence.
    if tb.read(file):find("^\u{feff}") then tb.fail(file .. " starts with a BOM; save it without one") end
    local head = tb.load(file, "text"):match("^%-%-%-(\n.-\n)%-%-%-") or ""
    local name = head:match("\nname: *[\"']?([^\"'\n]*[^\"'%s])")
    if not name or not head:find("\ndescription:") then
      tb.fail(file .. " must start with front matter that has `name` and `description`")
    end
    if names[check_name("a skill", name, "^%w[%w_-]*$")] then
      tb.fail(('two skills are called "%s"'):format(name))
    end
    names[name] = true
    table.insert(treatment.fixtures, { path = folder, at = FOLDER .. "/skills/" .. name })
  end
  treatment.env.TRIALBOX_SKILLS = FOLDER .. "/skills"
  return tb.keys(names)
end

local function add_servers(treatment, servers)
  for name in pairs(servers) do check_name("an MCP server", name, "^%w[%w-]*$") end
  return add_mcp(treatment, servers, FOLDER)
end

local kinds = {
  { key = "tools", add = add_tools },
  { key = "skills", add = add_skills },
  { key = "mcp", add = add_servers },
}

--- Returns the treatment in the engine's terms, and a list of what it adds.
local function lower(original)
  local treatment, additions = original, {}
  for _, kind in ipairs(kinds) do
    local given = original[kind.key]
    if given ~= nil and treatment == original then
      treatment = copy(original)
      treatment.fixtures, treatment.env = tb.join(original.fixtures), copy(original.env)
    end
    if given ~= nil and type(given) ~= "table" then given = { given } end
    for _, name in ipairs(given and next(given) and kind.add(treatment, given) or {}) do
      additions[#additions + 1] = { kind = kind.key, name = name }
    end
    treatment[kind.key] = nil
  end
  if #additions > 64 then tb.fail("a treatment can add at most 64 tools, skills and servers") end
  return treatment, additions
end

--- An agent takes one folder of skills and one file of servers, so a treatment's would hide a task's.
local function check_tasks(tasks, treatment)
  for key, variable in pairs { skills = "TRIALBOX_SKILLS", mcp = "TRIALBOX_MCP" } do
    local task = treatment[key] and treatments.find_task_with(tasks, variable)
    if task then
      tb.fail(('the task "%s" brings its own `%s`, so the treatment "%s" can add none')
        :format(task.id, key, treatment.id))
    end
  end
end

--- The first task that sets a variable.
---@param tasks any
---@param variable string
---@return trialbox.Task?
function treatments.find_task_with(tasks, variable)
  for _, task in ipairs(tb.join(tasks)) do
    if type(task) == "table" and type(task.env) == "table" and task.env[variable] then return task end
  end
end

---@param experiment trialbox.Experiment
function treatments.lower(experiment)
  local given = experiment.treatments --[[@as table]]
  local lowered = given.id and { given } or copy(given)
  for i, treatment in ipairs(lowered) do
    if type(treatment) == "table" and (treatment.tools or treatment.skills or treatment.mcp) then
      check_tasks(experiment.tasks, treatment)
      local sound, result, added = pcall(lower, treatment)
      if not sound then error(("%s (in treatments[%d])"):format(result, i), 0) end
      result.hooks = tb.join(result.hooks, usage.hook { [tostring(treatment.id)] = added })
      lowered[i], experiment.treatments = result, lowered
    end
  end
end

return treatments
