# A stand-in for a model: it knows how to answer each of the three questions.
BEGIN { FS = "," }
FNR > 1 {
	if (!rides[$1]++) stations++
	if ($2 > longest) longest = $2
}
END {
	task = ENVIRON["TRIALBOX_TASK"]
	print task == "stations" ? stations : task == "longest" ? longest : rides[task]
}
