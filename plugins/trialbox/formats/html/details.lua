-- Shares out the room that `--detail` gives among the trials, and writes their records and pictures into the page.
-- Each is an element of Base64, which has no character that could end the element.
local native = require "trialbox.formats.native"
local record = require "trialbox.formats.html.record"
local shorten = require "trialbox.formats.html.shorten"

local TRIALS_MAX = 20000
local TRIAL_ROOM_MIN = 1000 -- in the page
local TRIAL_SIZE_MAX = 16 << 20 -- before compression; a browser is slow to show more
local META_SIZE_MAX = 16 << 20 -- of all tasks together, since it is held in memory
local PICTURE_SIZE_MAX = 16 << 20
local PICTURES_PART = 0.25 -- of the room: what text can't take from pictures
local FAILURE_WEIGHT = 4 -- against 1 for a pass that is not suspect
local COMPRESSION_MAX = 100 -- how much text is tried for each byte of room, until a trial has shown the real ratio
local FIT_MARGIN = 0.9
local FIT_TRIES = 4

---@type fun(size: integer): integer
local function base64_size(size)
  return (size + 2) // 3 * 4
end

---@type fun(id: string, base64: string)
local function write_element(id, base64)
  io.write('<script type="text/plain" id="', id, '">', base64, "</script>\n")
end

--- The `meta` of the row's task, or false if it has none.
---@type fun(run: trialbox.Run, row: trialbox.RowView, room: integer): trialbox.PagePart|false
local function read_meta(run, row, room)
  local text = run.indented(run.meta(row))
  return text ~= "{}" and { name = "meta", size = #text, text = #text > room and shorten.text(text, room) or text }
end

--- As many trials as the page can hold, measured. Those that did not pass or are suspect come first.
---@type fun(run: trialbox.Run): trialbox.PageTrial[]
local function choose_trials(run)
  local most = math.min(math.max(run.detail_size // TRIAL_ROOM_MIN, 1), TRIALS_MAX)
  local trials, tasks, metas, task_count = {}, {}, {}, 0
  for _, weight in ipairs { FAILURE_WEIGHT, 1 } do
    for arm = 1, #run.arms() do
      for row, status, _, task, _, suspect in run.trials(arm) do
        if #trials < most and (status == "passed" and not suspect) == (weight == 1) then
          trials[#trials + 1], tasks[task] = { row = row, task = task, weight = weight }, true
        end
      end
    end
  end
  for _ in pairs(tasks) do task_count = task_count + 1 end
  for _, trial in ipairs(trials) do
    trial.id = trial.row.id:gsub("%W", "")
    if metas[trial.task] == nil then metas[trial.task] = read_meta(run, trial.row, META_SIZE_MAX // task_count) end
    record.measure(run, trial, metas[trial.task] or nil)
  end
  return trials
end

--- The pictures among the trials' artifacts, in the trials' order, and the room that all would take.
---@type fun(trials: trialbox.PageTrial[]): table[], integer
local function list_pictures(trials)
  local pictures, total = {}, 0
  for _, trial in ipairs(trials) do
    for place, part in ipairs(trial.parts) do
      if part.artifact == "picture" and part.size <= PICTURE_SIZE_MAX then
        pictures[#pictures + 1] = { trial = trial, part = part, id = ("picture-%s-%d"):format(trial.id, place - 1) }
        total = total + base64_size(part.size)
      end
    end
  end
  return pictures, total
end

--- A trial's record, compressed to about `room` bytes at most. `ratio` is a guess at how well it compresses.
--- It also returns the guess for the next trial.
---@type fun(run: trialbox.Run, trial: trialbox.PageTrial, room: number, ratio: number): string, number
local function pack(run, trial, room, ratio)
  local size, packed = math.floor(math.min(room * ratio, TRIAL_SIZE_MAX)), ""
  for _ = 1, FIT_TRIES do
    local line, shortened = record.make(run, trial, size)
    packed = native.base64(native.deflate(line))
    if shortened and size < TRIAL_SIZE_MAX then ratio = FIT_MARGIN * #line / #packed end
    if #packed <= room or size < TRIAL_ROOM_MIN then break end
    size = math.floor(math.min(size, #line) * FIT_MARGIN * room / #packed)
  end
  return packed, ratio
end

--- Each trial may take a part of the room that is left, by its weight. The smallest go first, so that what they don't
--- need is there for the larger ones. Returns the room that they took.
---@type fun(run: trialbox.Run, trials: trialbox.PageTrial[], room: integer): integer
local function write_records(run, trials, room)
  local weights, taken, ratio = 0, 0, COMPRESSION_MAX
  for _, trial in ipairs(trials) do weights = weights + trial.weight end
  table.sort(trials, function(a, b)
    local difference = a.size * b.weight - b.size * a.weight
    return difference < 0 or difference == 0 and a.id < b.id
  end)
  for _, trial in ipairs(trials) do
    local packed
    packed, ratio = pack(run, trial, math.max(room - taken, 0) / weights * trial.weight, ratio)
    write_element("record-" .. trial.id, packed)
    weights, taken = weights - trial.weight, taken + #packed
  end
  return taken
end

---@param run trialbox.Run
local function write(run)
  local trials, room = choose_trials(run), run.detail_size
  local pictures, pictures_size = list_pictures(trials)
  room = room - write_records(run, trials, room - math.min(pictures_size, math.floor(room * PICTURES_PART)))
  for _, picture in ipairs(pictures) do
    local size = picture.part.size
    local file <close> = base64_size(size) <= room and record.open(run, picture.trial, picture.part.name) or nil
    if file then
      write_element(picture.id, native.base64(file:read(size) or ""))
      room = room - base64_size(size)
    end
  end
end

return { write = write }
