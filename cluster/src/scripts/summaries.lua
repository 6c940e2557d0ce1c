-- Returns a summary of each experiment as JSON, in the order of an index: `experiments` or
-- `unfinished`. It drops from that index those that no longer belong in it.
local index = ARGV[1]
local summaries = {}
for _, name in ipairs(redis.call('ZRANGE', key(index), 0, -1)) do
  local summary = read_experiment(name)
  if summary and (index == 'experiments' or summary.left > 0 or not summary.results_written) then
    summaries[#summaries + 1] = cjson.encode(summary)
  else
    redis.call('ZREM', key(index), name)
  end
end
return summaries
