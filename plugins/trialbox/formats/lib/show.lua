-- `trialbox show`: one trial for a terminal. All that an agent wrote is escaped and set in from the margin, so it can
-- pass for none of the headings.
local json = require "trialbox.formats.lib.json"
local native = require "trialbox.formats.native"

local KEY_WIDTH = 16
local HELD_BACK_MAX = 20 -- that a row lists
local SHOWN_ELSEWHERE = { ignored_changes = true, ignored_reasons = true, artifacts = true, outside_record = true }
local VERDICT_KEYS = { "ended", "stop_reason", "status", "score", "scores", "reason", "error", "suspect" }
local IN_STEP_TITLE = { index = true, kind = true, time = true, text = true }

---@param indent integer
---@param text string
local function write_indented(indent, text)
  if text ~= "" then io.write(native.escape(text, (" "):rep(indent)), text:sub(-1) == "\n" and "" or "\n") end
end

---@param value any
---@return string
local function as_text(value)
  return type(value) == "string" and value or json.encode(value)
end

--- A copy without the noise that sums leave in the last digits of a number.
---@param value any
---@return any
local function rounded(value)
  if math.type(value) == "float" and value % 1 ~= 0 then return tonumber(("%.12g"):format(value)) or value end
  if type(value) ~= "table" then return value end
  local copy = {}
  for key, member in next, value do copy[key] = rounded(member) end
  return setmetatable(copy, getmetatable(value))
end

---@param row table
---@param keys string[]
local function write_row(row, keys)
  for _, key in ipairs(keys) do
    local value = row[key]
    local text = as_text(rounded(value))
    if key == "suspect" and type(value) == "table" then
      local reasons = {}
      for i, reason in ipairs(value) do reasons[i] = as_text(reason) end
      text = table.concat(reasons, "\n")
    end
    local is_empty = type(value) ~= "string" and (text == "null" or text == "[]" or text == "{}")
    if not (is_empty or SHOWN_ELSEWHERE[key]) then
      local name, width = native.line(key)
      local stop = text:find("\n", 1, true) or #text
      write_indented(0, name .. (" "):rep(KEY_WIDTH - width) .. " " .. text:sub(1, stop))
      write_indented(KEY_WIDTH + 1, text:sub(stop + 1))
    end
  end
end

---@param line string
local function write_line(line)
  write_indented(2, line)
end

---@param line string
local function write_step(line)
  local decoded, problem = json.decode(line)
  if problem then return write_line(line) end
  local step = json.object(decoded)
  local title = { ("%.0f. "):format(json.number(step.index, 0)) .. json.string(step.kind, "?") ..
    (" at %.1fs"):format(json.number(step.time, 0)) }
  for _, key in ipairs(json.keys(step)) do
    if not IN_STEP_TITLE[key] then title[#title + 1] = key .. "=" .. json.encode(step[key]) end
  end
  io.write("  ", (native.line(table.concat(title, "  "))), "\n")
  if json.has(step, "text") then write_indented(6, as_text(step.text)) end
end

---@param run trialbox.Run
---@param title string
---@param name string of one of the trial's files
---@param write? fun(line: string)
local function write_file(run, title, name, write)
  local file <close> = run.open(run.trial, name)
  if not (file and file:read(0)) then return end
  io.write("\n", title, "\n")
  for line in file:lines "L" do (write or write_line)(line) end
end

---@param value any
---@return any[]
local function as_list(value)
  return type(value) == "table" and value or {}
end

---@param row table
local function write_held_back(row)
  local paths, reasons = as_list(row.ignored_changes), as_list(row.ignored_reasons)
  if not paths[1] then return end
  io.write("\nChanges that were held back from the verifier", #paths >= HELD_BACK_MAX and " (the first ones)\n" or "\n")
  for i, path in ipairs(paths) do
    io.write("  ", (native.line(as_text(path) .. (reasons[i] and ": " .. as_text(reasons[i]) or ""))), "\n")
  end
end

---@param run trialbox.Run
---@param row table
local function write_artifacts(run, row)
  for i, path in ipairs(as_list(row.artifacts)) do
    io.write(i == 1 and "\nArtifacts\n  " or "  ",
      (native.line(("%s/trials/%s/%s"):format(run.folder:gsub("/+$", ""), as_text(row.id), as_text(path)))), "\n")
  end
end

---@param out file*
---@param paths string[]
---@param ignored integer
local function write_left_out(out, paths, ignored)
  if paths[1] then out:write "Changed, but left out of the diff for their size\n" end
  for _, path in ipairs(paths) do out:write("  ", (native.line(path)), "\n") end
  if ignored > 0 then out:write("Changed files that git ignores, left out of the diff: ", ignored, "\n") end
end

---@param run trialbox.Run
local function write_trial(run)
  local row, has_diff = run.read(run.trial), false
  write_row(row, json.keys(row))
  write_file(run, "Prompt", "prompt")
  write_file(run, "Steps", "steps.jsonl", write_step)
  write_file(run, "Output", "stdout")
  write_file(run, "Error output", "stderr")
  write_file(run, "Answer", "answer")
  write_file(run, "Verifier", "verifier")
  for _, name in ipairs(json.keys(json.object(row.containers))) do
    write_file(run, "Container " .. native.line(name), ("containers/%s/log"):format(name))
  end
  write_artifacts(run, row)
  write_held_back(row)
  local _, left_out, ignored = run.diff(run.trial, false, false, function(piece)
    if not has_diff then io.write "\nDiff\n" end
    has_diff = true
    write_indented(2, piece)
  end)
  io.write((left_out[1] or ignored > 0) and "\n" or has_diff and "" or "\nNo files changed.\n")
  write_left_out(io.stdout, left_out, ignored)
end

--- The diff alone: escaped on a terminal, and exact elsewhere.
---@param run trialbox.Run
local function write_diff(run)
  local _, left_out, ignored = run.diff(run.trial, not run.terminal, false, function(piece)
    if run.terminal then write_indented(0, piece) else io.write(piece) end
  end)
  write_left_out(io.stderr, left_out, ignored)
end

--- What host/cli/follow.c has found since it last looked.
---@class trialbox.TrialNews
---@field prompt? string an attempt has begun
---@field again? boolean and it is not the first
---@field steps? string[] lines of steps.jsonl

---@param news trialbox.TrialNews
local function write_news(news)
  if news.prompt then
    io.write(news.again and "\nThe trial has begun again.\n\n" or "", "Prompt\n")
    write_indented(2, news.prompt)
    io.write "\nSteps\n"
  end
  for _, line in ipairs(news.steps or {}) do write_step(line) end
end

--- The end of `--follow`.
---@param run trialbox.Run
local function write_verdict(run)
  local row = run.read(run.trial)
  write_file(run, "Error output", "stderr")
  write_file(run, "Answer", "answer")
  write_file(run, "Verifier", "verifier")
  write_held_back(row)
  io.write "\n"
  write_row(row, VERDICT_KEYS)
end

local WRITERS = { text = write_trial, diff = write_diff, verdict = write_verdict }

return {
  ---@param format "text"|"diff"|"news"|"verdict"
  ---@param news trialbox.TrialNews
  ---@param run trialbox.Run
  print = function(_, format, news, run)
    if format == "news" then write_news(news) else WRITERS[format](run) end
  end,
}
