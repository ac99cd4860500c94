#!/bin/bash
test_description='trialbox branch with --model and --say on Bedrock, Vertex, Cohere and Interactions'
. "$(dirname "$0")/provider/cloud-lib.sh"

# Each agent makes three calls. The second and the third add a turn of the model's and a tool's result.
cat >x.lua <<END
local CLOUD, PROVIDER = "$CLOUD_URL", "$PROVIDER_URL"
END
cat >>x.lua <<'END'
local tb = require "trialbox"
local CLAUDE = { '{"anthropic_version":"v","max_tokens":9,"messages":[{"role":"user","content":"Go."}%s]}',
  ',{"role":"assistant","content":"Hm."},{"role":"user","content":[{"type":"tool_result","tool_use_id":"@","content":"@"}]}' }
local function agent(id, provider, model, path, form)
  local run, turns = "", ""
  for call = 1, 3 do
    run = run .. ("curl -fs -d '%s' $TRIALBOX_ENDPOINT%s || exit\n"):format(form[1]:format(turns), path)
    turns = turns .. form[2]:gsub("@", "r" .. call)
  end
  return { id = id, provider = provider, models = model, steps = "gateway", run = run }
end
return tb.experiment {
  providers = {
    bedrock = { url = CLOUD, region = "us-east-1", key_env = "CLOUD_KEY" },
    vertex = { url = CLOUD, project = "lab", region = "us-east5", key_env = "CLOUD_KEY" },
    cohere = { api = "cohere", url = PROVIDER, key_env = "LAB_KEY" },
    gemini = { url = PROVIDER, key_env = "LAB_KEY" },
  },
  environment = { scratch = "memory" },
  tasks = { { id = "t", prompt = "Go.", verify = "true" } },
  agents = {
    agent("converse", "bedrock", "us.claude-old-v1:0", "/model/us.claude-old-v1%3A0/converse-stream", {
      '{"messages":[{"role":"user","content":[{"text":"Go."}]}%s]}', ',{"role":"assistant","content":[{"text":"Hm."}]},' ..
      '{"role":"user","content":[{"toolResult":{"toolUseId":"@","content":[{"text":"@"}]}}]}' }),
    agent("invoke", "bedrock", "us.claude-old-v1:0", "/model/us.claude-old-v1:0/invoke", CLAUDE),
    agent("claude", "vertex", "claude-old@1",
      "/v1/projects/p/locations/l/publishers/anthropic/models/claude-old%401:rawPredict", CLAUDE),
    agent("gemini", "vertex", "gemini-old", "/v1beta1/publishers/google/models/gemini-old:generateContent", {
      '{"contents":[{"role":"user","parts":[{"text":"Go."}]}%s]}', ',{"role":"model","parts":[{"text":"Hm."}]},' ..
      '{"role":"user","parts":[{"functionResponse":{"name":"sh","response":{"output":"@"}}}]}' }),
    agent("cohere", "cohere", "command-old", "/v2/chat", {
      '{"model":"command-old","messages":[{"role":"user","content":"Go."}%s]}',
      ',{"role":"assistant","content":"Hm."},{"role":"tool","tool_call_id":"@","content":"@"}' }),
    agent("interactions", "gemini", "gemini-old", "/v1beta/interactions", {
      '{"model":"gemini-old","input":[{"type":"user_input","content":"Go."}%s]}',
      ',{"type":"function_call","id":"@","name":"sh"},{"type":"function_result","call_id":"@","result":"@"}' }),
  },
}
END

SCRIPT='{
	"/v2/chat": [{"fault": {"body": [{"message": {"content": [{"type": "text", "text": "Hm."}]}, "finish_reason": "COMPLETE",
		"usage": {"billed_units": {"input_tokens": 9, "output_tokens": 2}}}]}}],
	"/interactions": [{"fault": {"body": [{"steps": [{"type": "model_output", "content": "Hm."}], "status": "completed",
		"usage": {"total_input_tokens": 9, "total_output_tokens": 2}}]}}],
	"": [{"text": "Hm."}]}'

tb_cloud() {
	script_cloud "$SCRIPT" && as "$ADA" LAB_KEY="$PROVIDER_KEY" CLOUD_KEY=good-key-5b1e0c77 trialbox "$@" >log
}

# For each request, its model and the order of the results and the messages in it.
sent() {
	requests 'map([.body.model // (.path | capture("models/(?<m>.*):").m), (.text | scan("r[12]|Hint|Hurry"))] |
		reduce .[] as $word ([]; . - [$word] + [$word]) | join(" ")) | join(", ")'
}

test_expect_success 'the originals run' 'tb_cloud run x.lua --out first'

while read -r -u 9 agent model; do
	test_expect_success "$agent: the model and the message reach the provider, also in a branch of the branch" '
		id=$(rows first ".[] | select(.agent == \"$agent\").id") &&
		tb_cloud branch first "$id" --at 3 --model $model --say Hint --out $agent &&
		is "$model r1 Hint, $model r1 Hint r2" "$(sent)" &&
		tb_cloud branch $agent t1 --at 6 --say Hurry --out $agent-again && is "$model r1 Hint r2 Hurry" "$(sent)"
	'
done 9<<-END
	converse us.claude-new-v1:0
	invoke arn:aws:bedrock:us-east-1:1:application-inference-profile/new
	claude claude-new@2
	gemini gemini-new
	cohere command-new
	interactions gemini-new
END

finish
