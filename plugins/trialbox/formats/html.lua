-- A report as one page, made of the files in html/. Their code shows the summary and the document's tables.
local data = require "trialbox.formats.html.data"
local details = require "trialbox.formats.html.details"
local document = require "trialbox.formats.lib.document"
local json = require "trialbox.formats.lib.json"
local native = require "trialbox.formats.native"

local SECTION_KEYS = { "id", "title", "lines", "rows", "align" }
local SCRIPTS = { "base.js", "address.js", "details.js", "search.js", "charts.js", "overview.js", "filters.js",
  "grid.js", "steps.js", "diff.js", "artifacts.js", "trial.js", "branch.js", "viewer.js", "main.js" }

--- A file of html/, from the first plugin folder that has it.
---@param name string
---@return string
local function read(name)
  for _, folder in ipairs(native.plugin_folders) do
    local path = folder .. "/trialbox/formats/html/" .. name
    local file <close> = io.open(path)
    if file then return file:read "a" or error(path .. " can't be read", 0) end
  end
  error("no plugin folder has trialbox/formats/html/" .. name, 0)
end

--- A branch with the original's steps, and at each point of its curve the `ids` of the trials that start there.
---@type fun(run: trialbox.Run): table
local function describe_branch(run)
  local branch, ids = assert(require("trialbox.formats.lib.branch").describe(run)), {}
  for _, point in ipairs(branch.curve) do
    point.ids = json.list {}
    ids[point.step] = point.ids
  end
  for row in run.rows() do table.insert(ids[row.branched_at] or {}, row.id) end
  return branch
end

---@param run trialbox.Run
local function write_summary(run)
  local summary = run.summary()
  local sections = document.make(summary)
  summary.branch = summary.branch and describe_branch(run)
  for _, section in ipairs(sections) do
    json.list(section.lines)
    json.list(section.rows)
  end
  data.write("summary", json.encode(summary))
  data.write("document", json.encode(sections, { order = SECTION_KEYS }))
  data.write_lists(run, summary)
end

---@param run trialbox.Run
local function write(run)
  local markup, style, script = read "page.html", read "page.css", ""
  for _, name in ipairs(SCRIPTS) do script = script .. read(name) end
  -- What writes each {{gap}}. The page's content security policy admits only the style and script with these digests.
  local gaps = {
    ["digest of the style"] = function() io.write("'sha256-", native.sha256(style), "'") end,
    ["digest of the script"] = function() io.write("'sha256-", native.sha256(script), "'") end,
    style = function() io.write(style) end,
    script = function() io.write(script) end,
    summary = function() write_summary(run) end,
    details = function() details.write(run) end,
  }
  for name in markup:gmatch "{{(.-)}}" do
    if not gaps[name] then error(("html/page.html: there is nothing to put in {{%s}}"):format(native.line(name)), 0) end
  end
  local at = 1
  for start, name, after in markup:gmatch "(){{(.-)}}()" do
    io.write(markup:sub(at, start - 1))
    gaps[name]()
    at = after
  end
  io.write(markup:sub(at))
end

---@type trialbox.Format
return { report = write }
