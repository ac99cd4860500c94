-- One trial's row and files as a line of JSON, which details.js reads. Nothing in a trial's folder can stop the page:
-- a file that can't be read becomes the trial's `problem`.
local json = require "trialbox.formats.lib.json"
local plain = require "trialbox.native"
local shorten = require "trialbox.formats.html.shorten"

local PART_SIZE_MIN = 200
local LEFT_OUT_MAX = 20
local BINARY_PROBE = 8000
local EMPTY_LIST = plain.decode "[]"
local FILES = { "prompt", "steps.jsonl", "stdout", "stderr", "answer", "verifier" }
-- How PNG, JPEG, GIF and WebP files start. An SVG is text, and is shown as that.
local PICTURE_STARTS = { "^\x89PNG\r\n", "^\xFF\xD8\xFF", "^GIF8[79]a", "^RIFF....WEBP" }

---@class trialbox.PagePart
---@field name string # A path in the trial's folder, "diff" or "meta"
---@field size integer
---@field artifact? "text"|"picture"|"binary"
---@field text? string # Unless it is read from the file

---@class trialbox.PageTrial
---@field row trialbox.RowView
---@field id string
---@field weight integer # Of its claim to the page's room
---@field parts trialbox.PagePart[]
---@field size integer # About how much text it has
---@field problem? string

local record = {}

--- A row may be someone else's, so a name in it may be no path at all.
---@type fun(run: trialbox.Run, trial: trialbox.PageTrial, name: string): file: file*?, size: integer?
function record.open(run, trial, name)
  local is_path, file, problem, size = pcall(run.try_open, trial.row, name)
  if is_path then
    trial.problem = trial.problem or problem
    return file, size
  end
  trial.problem = trial.problem or name .. " is not a path within the trial's folder"
  return nil
end

---@type fun(start: string): "text"|"picture"|"binary"
local function kind_of_artifact(start)
  for _, pattern in ipairs(PICTURE_STARTS) do
    if start:find(pattern) then return "picture" end
  end
  return start:find("\0", 1, true) and "binary" or "text"
end

---@type fun(part: trialbox.PagePart): boolean
local function is_text(part)
  return (part.artifact or "text") == "text"
end

---@type fun(run: trialbox.Run, trial: trialbox.PageTrial, name: string, is_artifact?: boolean): trialbox.PagePart?
local function measure(run, trial, name, is_artifact)
  local file <close>, size = record.open(run, trial, name)
  if not file then return nil end
  local part = { name = name, size = size }
  if is_artifact then part.artifact = kind_of_artifact(file:read(BINARY_PROBE) or "") end
  return part
end

--- Sets a trial's `parts` and `size`. The size of its recorded changes stands in for that of its diff.
---@param run trialbox.Run
---@param trial trialbox.PageTrial
---@param meta? trialbox.PagePart its task's
function record.measure(run, trial, meta)
  local parts, artifacts, containers = { meta }, trial.row.artifacts, trial.row.containers
  for _, name in ipairs(FILES) do parts[#parts + 1] = measure(run, trial, name) end
  for _, name in ipairs(json.is_object(containers) and json.keys(containers) or EMPTY_LIST) do
    parts[#parts + 1] = measure(run, trial, ("containers/%s/log"):format(name))
  end
  for _, name in ipairs(type(artifacts) == "table" and artifacts or EMPTY_LIST) do
    parts[#parts + 1] = measure(run, trial, json.string(name, ""), true)
  end
  local changes = measure(run, trial, "changes")
  trial.parts, trial.size = parts, changes and changes.size or 0
  for _, part in ipairs(parts) do trial.size = trial.size + (is_text(part) and part.size or 0) end
end

---@type fun(run: trialbox.Run, trial: trialbox.PageTrial, part: trialbox.PagePart, room: integer): string?
local function read_part(run, trial, part, room)
  if part.text then
    return #part.text <= room and part.text or (part.name == "diff" and shorten.diff or shorten.text)(part.text, room)
  end
  local file <close> = record.open(run, trial, part.name)
  if not file then return nil end
  if part.size <= room then return file:read(part.size) end
  if part.name == "steps.jsonl" then return shorten.steps(file, trial.row.friction_steps, room) end
  return shorten.file(file, part.size, room)
end

--- A measured trial as a line of about `room` bytes at most, and whether it was shortened for that.
---@type fun(run: trialbox.Run, trial: trialbox.PageTrial, room: integer): string, boolean
function record.make(run, trial, room)
  local parts = table.move(trial.parts, 1, #trial.parts, 1, {})
  local sizes, shown, any_shortened = {}, {}, false
  local diff, left_out, ignored_count = run.try_diff(trial.row, false, false, room + PART_SIZE_MIN)
  if diff then
    parts[#parts + 1] = { name = "diff", size = #diff, text = diff }
  else
    trial.problem, left_out = trial.problem or left_out, {}
  end
  for _, part in ipairs(parts) do sizes[#sizes + 1] = is_text(part) and part.size or nil end
  local share = math.max(shorten.share(sizes, room), PART_SIZE_MIN)
  for i, part in ipairs(parts) do
    local shortened = is_text(part) and part.size > share
    shown[i] = { name = part.name, size = part.size, artifact = part.artifact,
      shortened = shortened or part.text and #part.text ~= part.size or nil,
      text = is_text(part) and read_part(run, trial, part, share) or nil }
    any_shortened = any_shortened or shortened
  end
  -- The plain encoder is many times as quick as that of formats, which only the row needs.
  local members = plain.encode { parts = shown[1] and shown or EMPTY_LIST, problem = trial.problem,
    left_out = left_out[1] and table.move(left_out, 1, LEFT_OUT_MAX, 1, {}) or EMPTY_LIST,
    left_out_count = #left_out, ignored_count = ignored_count }
  return members:sub(1, -2) .. ',"row":' .. tostring(trial.row) .. "}\n", any_shortened
end

return record
