-- Whether a branch's workspace is as the original's was at the step (docs/branch.md#divergence).
--
-- The original's record has its files only as they were at its end, each with its time. Those that were last written
-- before the step were the same then, and so can be compared.
local digest = require("trialbox.engine").digest
local paths = require "trialbox.verdict.paths"

local COMPARED_SIZE_MAX = 64 * 1024 * 1024 -- larger files are compared by their size
local MISSES_MAX = 100000 -- comparisons that fail, in the search for files that have changed their names
local PACKED_ENDINGS = { ".gz", ".bz2", ".xz", ".zst", ".lz4" }
local BLOCK = 256
local NANOSECONDS = 1000000000

---@class trialbox.Comparison
---@field grading trialbox.Grading
---@field began integer when the original did, in nanoseconds since 1970
---@field step integer when it came to the step
---@field by_path table<string, trialbox.Change> the branch's files
---@field by_size table<integer, trialbox.SameSize>
---@field empty table<string, true> the time and name of each empty file that both have
---@field spare integer how many empty files only the branch has, and none has yet been taken for
---@field misses integer

--- `last` is the place of the last match, since files that moved together keep their order.
---@alias trialbox.SameSize { last: integer, digests?: table<string, true>, [integer]: trialbox.Change }

local replay_files = {}

--- As the record has it, or "" if it is too large.
---@type fun(comparison: trialbox.Comparison, set: trialbox.ChangeSet, file: trialbox.Change): string
local function read(comparison, set, file)
  local text = file.size <= COMPARED_SIZE_MAX and comparison.grading:read_change(file.number, set, 0, file.size) or ""
  return set == "replayed" and comparison.grading:mask(text) or text
end

--- Compiled and packed files hold the time of their source, as a count of seconds. Such a count must lie within the
--- original trial in one file, and since then in the other.
---@type fun(comparison: trialbox.Comparison, old: string, new: string, place: integer): boolean
local function is_in_a_time(comparison, old, new, place)
  local first, last = comparison.began // NANOSECONDS, comparison.step // NANOSECONDS
  for at = math.max(place - 3, 1), math.min(place, #old - 3) do
    local was, is = ("<I4"):unpack(old, at), ("<I4"):unpack(new, at)
    if was >= first and was <= last and is >= first and is <= os.time() + 1 then return true end
  end
  return false
end

---@type fun(comparison: trialbox.Comparison, old: string, new: string): boolean
local function differ_only_in_times(comparison, old, new)
  if #old ~= #new then return false end
  for start = 1, #old, BLOCK do
    local stop = start + BLOCK - 1
    for at = start, old:sub(start, stop) ~= new:sub(start, stop) and stop or 0 do
      if old:byte(at) ~= new:byte(at) and not is_in_a_time(comparison, old, new, at) then return false end
    end
  end
  return true
end

--- A change of mode leaves a file's time as it was, so it may have come after the step.
---@param comparison trialbox.Comparison
---@param original trialbox.Change
---@param old string its contents
---@param now trialbox.Change
---@return boolean
---@return string[]? pairs as in a trialbox.Replay
---@return string? how they differ
local function are_alike(comparison, original, old, now)
  if original.kind ~= now.kind or now.origin then return false end
  if math.max(original.size, now.size) > COMPARED_SIZE_MAX then return original.size == now.size end
  local new = read(comparison, "replayed", now)
  if new == old then return true end
  if old:find("\0", 1, true) or new:find("\0", 1, true) then return differ_only_in_times(comparison, old, new) end
  return comparison.grading:compare_texts(old, new)
end

--- Looks for the very same contents, and then for those that differ only as two runs' do.
---@type fun(comparison: trialbox.Comparison, original: trialbox.Change, old: string): boolean
local function has_same_contents(comparison, original, old)
  local group = comparison.by_size[original.size] or { last = 0 }
  if not group.digests then
    group.digests = {}
    for _, file in ipairs(group) do group.digests[digest(read(comparison, "replayed", file)) .. file.kind] = true end
  end
  if group.digests[digest(old) .. original.kind] then return true end
  for _ = 1, math.min(#group, MISSES_MAX - comparison.misses) do
    group.last = group.last % #group + 1
    if are_alike(comparison, original, old, group[group.last]) then return true end
    comparison.misses = comparison.misses + 1
  end
  return false
end

---@type fun(file: trialbox.Change): string
local function time_and_name(file)
  return file.time .. " " .. paths.name(file.path)
end

--- A file keeps its time when it is moved, packed or unpacked, so the original may have done that after the step.
---@type fun(comparison: trialbox.Comparison, original: trialbox.Change, old: string): boolean
local function has_other_name(comparison, original, old)
  local by_path, path = comparison.by_path, original.path
  for _, ending in ipairs(by_path[path] and {} or PACKED_ENDINGS) do
    if by_path[path .. ending] or path:sub(-#ending) == ending and by_path[path:sub(1, -#ending - 1)] then
      return true
    end
  end
  if original.size > 0 then return has_same_contents(comparison, original, old) end
  -- All empty files have the same contents. So one must be a copy, with the time and name of one that is in its
  -- place, or else take a file that only the branch has.
  if comparison.empty[time_and_name(original)] then return true end
  comparison.spare = comparison.spare - 1
  return comparison.spare >= 0
end

---@type fun(file?: trialbox.Change): boolean
local function is_empty(file)
  return file ~= nil and file.kind == "f" and file.size == 0 and not file.origin
end

---@type fun(comparison: trialbox.Comparison, originals: trialbox.Change[])
local function index_files(comparison, originals)
  for _, file in ipairs(comparison.grading:list_changes("replayed")) do
    local group = comparison.by_size[file.size] or { last = 0 }
    group[#group + 1], comparison.by_size[file.size] = file, group
    comparison.by_path[comparison.grading:mask(file.path)] = file
    comparison.spare = comparison.spare + (is_empty(file) and 1 or 0)
  end
  for _, file in ipairs(originals) do
    if file.kind == "f" and is_empty(comparison.by_path[file.path]) then
      comparison.empty[time_and_name(file)], comparison.spare = true, comparison.spare - 1
    end
  end
end

--- Says how the first file differs, or else adds to the replay's `pairs`.
---@param grading trialbox.Grading
---@param given { began: integer, step: integer, pairs?: string[] } with times in microseconds since 1970
---@return { diverged?: string, pairs?: string[] }
function replay_files.compare(grading, given)
  local originals, all_pairs = grading:list_changes("original"), given.pairs or {}
  local comparison = { grading = grading, began = given.began * 1000, step = given.step * 1000,
    by_path = {}, by_size = {}, empty = {}, spare = 0, misses = 0 }
  index_files(comparison, originals)
  for _, original in ipairs(originals) do
    -- What git ignores is made by tools, which put paths and times in it.
    if (original.kind == "f" or original.kind == "l") and not original.ignored and not original.origin
      and original.time >= comparison.began and original.time < comparison.step then
      local now, old = comparison.by_path[original.path], read(comparison, "original", original)
      local is_alike, found, how = false, nil, nil
      if now then is_alike, found, how = are_alike(comparison, original, old, now) end
      if is_alike then
        table.move(found or {}, 1, #(found or {}), #all_pairs + 1, all_pairs)
      elseif not has_other_name(comparison, original, old) then
        how = comparison.misses == MISSES_MAX and "too many others of its size to compare" or how
        return { diverged = ("the file %s %s"):format(original.path:sub(1, 100),
          how and "has " .. how:sub(1, 280) or now and "differs" or "was not written") }
      end
    end
  end
  return { pairs = all_pairs }
end

return replay_files
