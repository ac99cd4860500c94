-- Makes one tree of Compose files: variables, `extends`, merging and `include`, in the specification's order.
local tb = require "trialbox"
local Node = require "trialbox.compose.node"
local decode = require "trialbox.yaml"
local leads_out = require("trialbox.native").leads_out
local refusal = require "trialbox.refusal"
local variables = require "trialbox.compose.variables"

local FILES_MAX, VALUES_MAX, EXTENDS_MAX = 64, 200000, 16
local SECTIONS = { "services", "networks", "volumes", "configs", "secrets" }

local project = {}

--- A copy of a YAML tree, with its variables put in.
---@return trialbox.ComposeNode
local function adopt(yaml, source, keys, totals)
  local node = setmetatable({ kind = yaml.kind, value = yaml.value, line = yaml.line, tag = yaml.tag, source = source,
    keys = keys }, Node)
  totals.values = totals.values + 1
  if totals.values > VALUES_MAX then node:refuse("the files have over %d values in all", VALUES_MAX) end
  if node.tag and node.tag ~= "!reset" and node.tag ~= "!override" then node:refuse("%s is no known tag", node.tag) end
  if type(yaml.value) == "string" then
    if yaml.value:find("%z") then node:refuse("it has a NUL") end
    node.value = variables.expand(yaml.value, source.variables, totals, function(...) node:refuse(...) end)
  elseif type(yaml.value) == "table" then
    node.value = {}
    for _, key in ipairs(tb.keys(yaml.value)) do
      local step = node.kind == "list" and ("[%d]"):format(key) or (keys == "" and "" or ".") .. key:sub(1, 80)
      node.value[key] = adopt(yaml.value[key], source, keys .. step, totals)
    end
  end
  return node
end

--- Turns a list at `key` into a mapping. `split` gives an item's key and value.
local function to_map(holder, key, split)
  local list = holder:get(key)
  if not list or list.kind == "map" then return end
  local map = list:like("map", {})
  for _, item in ipairs(list:items()) do
    local name, value = split(item)
    map.value[name] = value or item:like("scalar", nil)
  end
  map.tag, holder.value[key] = list.tag, map
end

local function split_assignment(item)
  local name, value = item:raw_text():match("^([^=]*)=(.*)$")
  return item:like("scalar", name or item.value):text(), item:like("scalar", value)
end

--- Gives the keys that have two forms the one in which they merge.
---@param service trialbox.ComposeNode
local function lengthen(service)
  for key, inner in pairs { build = "context", extends = "service" } do
    local short = service:get(key)
    if short and short.kind == "scalar" then
      service.value[key] = short:like("map", { [inner] = short })
      service.value[key].tag, short.tag = short.tag, nil
    end
  end
  to_map(service, "environment", split_assignment)
  if service:get "build" then to_map(service:need "build", "args", split_assignment) end
  to_map(service, "depends_on", Node.text)
  to_map(service, "networks", Node.text)
  for _, key in ipairs { "env_file", "tmpfs" } do
    local one = service:get(key)
    if one and one.kind == "scalar" and not one.tag then service.value[key] = one:like("list", { one }) end
  end
end

local function parse(text, source, totals)
  totals.files = totals.files + 1
  if totals.files > FILES_MAX then
    refusal.raise("%s: there are over %d files to read, or they include each other", source.name, FILES_MAX)
  end
  local yaml, why = decode(text)
  local top = adopt(yaml or refusal.raise("%s:%s", source.name, why), source, "", totals)
  top:only("version name include " .. table.concat(SECTIONS, " "))
  for _, service in top:each "services" do lengthen(service) end
  return top
end

local REPLACED = { command = true, entrypoint = true, test = true }
local VARIABLES = { environment = true, args = true }

--- Mappings merge and lists are joined. Of two volumes at one path, mounts.lua takes the later. A null changes
--- nothing, but for a command or a variable.
---@param earlier? trialbox.ComposeNode
---@param later trialbox.ComposeNode
---@param key? string
---@param parent? string the key above that
---@return trialbox.ComposeNode
local function merge(earlier, later, key, parent)
  if not earlier or later.tag then return later end
  if later:is_null() and (earlier.kind == "map" or not (REPLACED[key] or VARIABLES[parent])) then return earlier end
  if later.kind ~= earlier.kind or later.kind == "scalar" or later.kind == "list" and REPLACED[key] then
    return later
  end
  local merged = later:like(later.kind, later.kind == "list" and tb.join(earlier.value, later.value) or {})
  if later.kind == "map" then
    for name, member in pairs(earlier.value) do merged.value[name] = member end
    for name, member in pairs(later.value) do merged.value[name] = merge(earlier.value[name], member, name, key) end
  end
  return merged
end

--- What is marked !reset has by now taken the place of what it removes.
local function without_resets(node)
  if node.kind == "scalar" then return node end
  local copy = node:like(node.kind, {})
  for _, key in ipairs(tb.keys(node.value)) do
    local member = node.value[key]
    local place = node.kind == "list" and #copy.value + 1 or key
    copy.value[place] = member.tag ~= "!reset" and without_resets(member) or nil
  end
  return copy
end

local function folder_of(path)
  return Node.clean(path .. "/..")
end

--- The source of another file, which has the variables and bounds of `from`.
---@return trialbox.ComposeSource
local function source_for(path, folder, from)
  local within = from.within
  local name = within and within ~= "." and path:sub(#within + 2) or path
  return { name = name, folder = folder, within = within, variables = from.variables }
end

local function parse_file(path, folder, from, totals)
  return parse(refusal.load(path, "bytes"), source_for(path, folder, from), totals)
end

--- The service merged over what it extends. `opened` has the files that were read for this, by path.
local function extend(top, service, opened, totals, depth)
  local extends = service:get "extends"
  if not extends then return service end
  if depth > EXTENDS_MAX then extends:refuse("it goes in a circle, or over %d services", EXTENDS_MAX) end
  local name, file = extends:only("service file"):need("service"):text(), extends:get "file"
  if file then
    local path = file:existing_path()
    opened[path] = opened[path] or parse_file(path, folder_of(path), top.source, totals)
    top = opened[path]
  end
  local base = top:get("services", name) or extends:refuse('there is no service "%s" in %s', name, top.source.name)
  local merged = merge(extend(top, base, opened, totals, depth + 1), service)
  merged.value.extends = nil
  return merged
end

local function apply_extends(top, totals)
  local extended, opened = {}, {}
  for name, service in top:each "services" do
    extended[name] = extend(top, service, opened, totals, 1)
    if extended[name] ~= service then
      totals.values = totals.values + extended[name]:count()
      if totals.values > VALUES_MAX then service:refuse("the files have over %d values in all", VALUES_MAX) end
    end
  end
  if top:get "services" then top.value.services.value = extended end
  return top
end

--- What a project's files take from: the variables that it is given go over those of its env files.
local function add_env_files(from, paths, folder, totals)
  local all, usual = {}, folder .. "/.env"
  if #paths == 0 and Node.exists(usual) and not Node.exists(usual .. "/") then
    if from.within and leads_out(usual, from.within) then refusal.raise("%s leads out of %s", usual, from.within) end
    paths = { usual }
  end
  for _, path in ipairs(paths) do variables.read_file(path, all, from.variables, totals) end
  for name, value in pairs(from.variables) do all[name] = value end
  return { within = from.within, variables = all }
end

local combine

local function read_included(entry, totals)
  local long = entry.kind == "map" and entry:only "path project_directory env_file"
    or entry:like("map", { path = entry })
  local paths, env_files, tops = {}, {}, {}
  for i, path in ipairs(long:need("path"):items()) do paths[i] = path:existing_path() end
  for i, path in ipairs(long:items "env_file") do env_files[i] = path:existing_path() end
  local directory = long:get "project_directory"
  local folder = directory and directory:path() or folder_of(paths[1] or long:refuse "`path` is empty")
  local from = add_env_files(entry.source, env_files, folder, totals)
  for i, path in ipairs(paths) do tops[i] = parse_file(path, folder, from, totals) end
  return combine(tops, totals)
end

--- Each file goes over those before it, and all of them over what they include.
function combine(tops, totals)
  local whole, included = nil, nil
  for _, top in ipairs(tops) do whole = merge(whole, apply_extends(top, totals)) end
  for _, entry in ipairs(whole:items "include") do
    local part = read_included(entry, totals)
    for _, section in ipairs(SECTIONS) do
      for name, member in part:each(section) do
        local other = included and included:get(section, name)
        if other and section == "services" and (other.source.name ~= member.source.name) then
          member:refuse("%s has a service of this name too", other.source.name)
        end
      end
    end
    included = merge(included, part)
  end
  whole = without_resets(merge(included, whole))
  whole:members().include = nil
  return whole
end

--- The whole of a project.
---@param paths string[] its files; relative paths in all of them start in the folder of the first
---@param reading trialbox.ComposeReading
---@param totals trialbox.ComposeTotals
---@return trialbox.ComposeNode
function project.load(paths, reading, totals)
  local first = Node.clean(paths[1] or "compose.text")
  local folder, given, tops = folder_of(first), { COMPOSE_PROJECT_NAME = "trial" }, {}
  for name, value in pairs(reading.env or {}) do given[name] = tostring(value) end
  for name, secret in pairs(reading.secrets or {}) do given[name] = secret and "\0" .. name .. "\0" or given[name] end
  local within = reading.within and Node.clean(reading.within)
  local from = { within = within, variables = given }
  if paths[1] then from = add_env_files(from, {}, folder, totals) end
  if reading.beneath then
    tops[1] = parse(tb.json.encode(reading.beneath), source_for(first, folder, from), totals)
  end
  for _, path in ipairs(reading.is_absent and {} or paths) do
    tops[#tops + 1] = parse_file(Node.clean(path), folder, from, totals)
  end
  if reading.text then tops[#tops + 1] = parse(reading.text, source_for("compose.text", folder, from), totals) end
  local whole = combine(tops, totals)
  whole.source = source_for(first, folder, from)
  return whole
end

return project
