-- What the columns of a report's tables mean, for a reader who has not read the manual.
local DIFFERENCES = {
  { "Won", "Won, Lost: on how many tasks the first did better, and worse, than the one that it is set against." },
  { "Points", "Points: its pass rate less the other's, in percentage points." },
  { "p", "p: how often chance alone would give so large a gap. Under 0.05 counts as a difference." },
  { "Verdict", "Verdict: better or worse if the interval leaves out 0, same if it is close around 0, else unclear." },
}

--- By section, a column's title and its sentence.
---@type table<string, string[][]>
local TERMS = {
  arms = {
    { "Arm", "Arm: an agent, with its model, under one treatment. Trial: one try at one task." },
    { "Suspect", "Suspect: passes that may be cheats, as when the agent changed the tests." },
    { "Ungraded", "Ungraded: trials of tasks that have no verifier." },
    { "Errors", "Errors: trials lost to a cause outside the agent, such as its provider. They are left out of the " ..
      "pass rate." },
    { "Friction", "Friction: trials in which the agent was seen to struggle, as with a blocked host." },
    { "95% interval", "95% interval: the range in which the true rate plausibly lies." },
  },
  effects = { { "Effect of", "Factor: what the arms differ in: the agent, the model or the treatment." },
    table.unpack(DIFFERENCES) },
  comparisons = DIFFERENCES,
  scores = {
    { "Mean", "Mean: the average of a number that the verifier gave beside its pass or failure." },
    { "Without it", "Without it: graded trials that lack this score, as when the verifier ran out of time. The " ..
      "mean leaves them out, which may flatter the arm." },
  },
  use = { { "Time/success", "Per success: what all graded trials took, failures too, over the number of passes." } },
}

--- Whether the section's table has that column, with more than zeros in it.
---@type fun(part: trialbox.Section, title: string): boolean
local function shows(part, title)
  for column, heading in ipairs(part.rows[1] or {}) do
    for row = 2, heading == title and #part.rows or 0 do
      if part.rows[row][column] ~= "0" then return true end
    end
  end
  return false
end

--- Adds each term's sentence to the first section that shows it.
---@param sections trialbox.Section[]
local function explain(sections)
  local explained = {}
  for _, part in ipairs(sections) do
    for _, term in ipairs(TERMS[part.id] or {}) do
      local title, sentence = table.unpack(term)
      if not explained[term] and (shows(part, title) or title == "Won" and shows(part, "Lost")) then
        part.lines[#part.lines + 1], explained[term] = sentence, true
      end
    end
  end
end

return { explain = explain }
