-- What the words of `image build` and `image import` mean.
local native = require "trialbox.cli.native"

local DOCKERFILE_OPTIONS = { "file", "build-arg", "target", "swap", "allow", "offline" }
local DEBIAN_OPTIONS = { "include", "mirror", "keyring" }
local TRANSPORTS = { oci = true, ["oci-archive"] = true, ["docker-archive"] = true } -- as skopeo has them
local ARCHIVE_ENDINGS = { tar = true, tgz = true, txz = true, tbz2 = true, tzst = true }

local images = {}

---@type fun(format: string, ...: any)
local function fail(format, ...)
  error(format:format(...), 0)
end

---@type fun(arguments: trialbox.Arguments, names: string[], why: string)
local function refuse_options(arguments, names, why)
  for _, name in ipairs(names) do
    if arguments[name] then fail("--%s %s", name, why) end
  end
end

--- The words of all the values, which commas or spaces separate.
---@type fun(values: string[]): string[]
local function split(values)
  local words = {}
  for word in table.concat(values, ","):gmatch "[^, ]+" do words[#words + 1] = word end
  return words
end

--- NAME=VALUE for each name, of which the last value counts. As with Docker, an ARG with no value takes the variable
--- of that name.
---@type fun(arguments: trialbox.Arguments, option: string): string[]
local function read_pairs(arguments, option)
  local list, places = {}, {}
  for _, given in ipairs(arguments.values[option]) do
    local name, value = given:match "^[^=]*", given:match "=(.*)"
    value = value or option == "build-arg" and os.getenv(name) or fail("--%s %s has no =", option, name)
    places[name] = places[name] or #list + 1
    list[places[name]] = name .. "=" .. value
  end
  return list
end

---@type fun(folder: string, name: string): string
local function join(folder, name)
  return (folder == "" or folder:sub(-1) == "/") and folder .. name or folder .. "/" .. name
end

---@type fun(folder: string): string
local function dockerfile_in(folder)
  local usual, other = join(folder, "Dockerfile"), join(folder, "Containerfile")
  return not native.stat(usual) and native.stat(other) and other or usual
end

--- Most of its keys are the fields of an ImageSource (host/rootfs/image/source.h).
---@class trialbox.ImageRequest
---@field name? string the one that was given as an operand
---@field default_name? string for an image that is given none
---@field what string
---@field [string] any

---@type fun(arguments: trialbox.Arguments): trialbox.ImageRequest
local function describe_suite(arguments)
  if arguments.operands[2] then fail "with --debian, give only a NAME" end
  refuse_options(arguments, DOCKERFILE_OPTIONS, "is for a Dockerfile")
  return { name = arguments.operands[1], default_name = "debian:" .. arguments.debian, what = arguments.debian,
    packages = split(arguments.values.include) }
end

--- The operands are NAME PATH, or either alone: one that is there on disk is the PATH.
---@type fun(arguments: trialbox.Arguments): trialbox.ImageRequest
local function describe_dockerfile(arguments)
  local first, second = table.unpack(arguments.operands)
  local is_named = second or first and not (arguments.tag or native.stat(first))
  local name, path = is_named and first or nil, second or not is_named and first or nil
  local real, why = native.real_path(path or ".")
  if not real then error(("%s: %s"):format(path or ".", why), 0) end
  local is_context = not path or native.stat(real).kind == "folder"
  local allow = split(arguments.values.allow)
  if arguments.file and not is_context then fail("%s is not a folder", path) end
  if arguments.offline and allow[1] then fail "give either --allow or --offline" end
  refuse_options(arguments, DEBIAN_OPTIONS, "needs --debian")
  return {
    name = name, default_name = real:match(is_context and "[^/]*$" or "([^/]*)/[^/]*$"),
    what = arguments.file or is_context and dockerfile_in(path or "") or path, context = is_context and path or nil,
    args = read_pairs(arguments, "build-arg"), swaps = read_pairs(arguments, "swap"),
    allow = (arguments.allow or arguments.offline) and allow or arguments.context,
  }
end

--- The `context` of the arguments is the hosts that the site allows.
---@type fun(arguments: trialbox.Arguments): trialbox.ImageRequest
function images.build(arguments)
  return (arguments.debian and describe_suite or describe_dockerfile)(arguments)
end

---@type fun(text: string): boolean
local function is_path(text)
  return text == "" or text == "-" or text:find "^[./~]" ~= nil or native.stat(text) ~= nil
    or text:find "%.tar%." ~= nil or ARCHIVE_ENDINGS[text:match "%.(%w+)$"] == true
end

--- Whether the operands are beyond doubt NAME SOURCE, and not SOURCE NAME.
---@type fun(first: string, second: string): boolean
local function is_reversed(first, second)
  if is_path(first) or first:find "://" then return false end
  return second:find "://" ~= nil or second == "-" or not first:find ":" and is_path(second)
end

--- It has `is_path` unless `what` is a reference to pull. What a file holds is seen from the file.
---@type fun(arguments: trialbox.Arguments): trialbox.ImageRequest
function images.import(arguments)
  local source, name = table.unpack(arguments.operands)
  if name and is_reversed(source, name) then source, name = name, source end
  local transport, rest = source:match "^([^:]*):(.*)"
  local path = TRANSPORTS[transport] and rest or is_path(source) and source
  if not path then return { name = name, what = source } end
  local file_name = (native.real_path(path) or path):match "[^/]*$"
  return { name = name, default_name = file_name:match "^(.-)%.t" or file_name, what = path, is_path = true }
end

return images
