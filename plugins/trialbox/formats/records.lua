-- The rows that Python's `trialbox.results` reads.
return require "trialbox.formats.jsonl"
