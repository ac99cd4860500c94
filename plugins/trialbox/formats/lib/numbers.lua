-- Numbers as a report prints them. One that is not known is a dash.
local native = require "trialbox.formats.native"

local numbers = {}

local function is_known(value)
  return value and value - value == 0 -- false for NaN and the infinities
end

local function round(value) -- a half goes away from 0
  if value < 0 then return -round(-value) end
  return value // 1 + (value % 1 >= 0.5 and 1 or 0)
end

--- Rounds to a tenth of a percent, but never to 0 or 100 unless the share is exactly that.
local function tenths_of_percent(share)
  local size = math.abs(share)
  local rounded = round(size * 1000) / 10
  return (size < 1e-8 or size > 1 - 1e-8) and rounded or math.min(math.max(rounded, 0.1), 99.9)
end

---@type fun(value?: number): string "12,345"
function numbers.count(value)
  if not is_known(value) then return "-" end
  local whole = round(value)
  if value < 999.5 or value >= 1e15 then return ("%.15g"):format(whole) end
  return ("%s,%03.0f"):format(numbers.count(whole // 1000), whole % 1000)
end

---@type fun(count: number, noun: string): string "1 task", "2 tasks"
function numbers.counted(count, noun)
  return numbers.count(count) .. " " .. noun .. (count == 1 and "" or "s")
end

---@type fun(share?: number): string "62.5%"
function numbers.percent(share)
  return is_known(share) and ("%.1f%%"):format(tenths_of_percent(share)) or "-"
end

---@type fun(share?: number): string "+12.5"
function numbers.points(share)
  if not is_known(share) then return "-" end
  local points = tenths_of_percent(share)
  return ("%s%.1f"):format(points == 0 and "" or share < 0 and "-" or "+", points)
end

---@type fun(value?: number): string "0.300", "1250"
function numbers.score(value)
  if not is_known(value) then return "-" end
  local size = math.abs(value)
  if size < 1e-12 then return "0" end -- what is left of a sum such as 0.1 + 0.2 - 0.3
  return ((size < 1e-3 or size >= 100) and "%.5g" or "%.3f"):format(value)
end

---@type fun(value?: number): string "+0.300"
function numbers.change(value)
  return (value and value >= 1e-12 and "+" or "") .. numbers.score(value)
end

--- One that is significant is never rounded up to 0.050.
---@type fun(value?: number): string "0.031", "<0.001"
function numbers.p_value(value)
  if not is_known(value) then return "-" end
  return value < 0.001 and "<0.001" or ("%.3f"):format(value < 0.05 and math.min(value, 0.049) or value)
end

---@type fun(value?: number): string "1h30m"
function numbers.seconds(value)
  return value and value >= 0 and value < 1e12 and native.duration(round(value * 1000)) or "-"
end

---@type fun(bytes?: number): string "1.5M"
function numbers.size(bytes)
  return bytes and bytes >= 0 and bytes < 1e18 and native.size(bytes // 1) or "-"
end

---@type fun(format: (fun(value?: number): string), ends?: number[]): string "LOW to HIGH"
function numbers.interval(format, ends)
  return ends and format(ends[1]) .. " to " .. format(ends[2]) or "-"
end

--- "a, b, c and 4 more"
---@type fun(names: string[], most: integer, total?: integer): string
function numbers.some(names, most, total)
  local named = math.min(#names, most)
  local rest = (total or #names) - named
  return table.concat(names, ", ", 1, named) .. (rest > 0 and " and " .. numbers.count(rest) .. " more" or "")
end

--- What a table calls a named score, or without a name the main one.
---@type fun(name: string?): string
function numbers.score_name(name)
  return name == "score" and "scores.score" or name or "score"
end

return numbers
