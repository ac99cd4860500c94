-- A report as one page. The page's own code shows the summary and the document's tables.
local document = require "trialbox.formats.lib.document"
local json = require "trialbox.formats.lib.json"

local SECTION_KEYS = { "id", "title", "lines", "rows", "align" }

---@type trialbox.Format
return {
  report = function(run)
    local summary = run.summary()
    local sections = document.make(summary)
    for _, section in ipairs(sections) do
      json.list(section.lines)
      json.list(section.rows)
    end
    run.page(json.encode(summary), json.encode(sections, { order = SECTION_KEYS }))
  end,
}
