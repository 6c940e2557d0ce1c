-- Locks and returns the oldest request that no learner is working on.
for _, id in ipairs(redis.call('ZRANGE', key('requests'), 0, -1)) do
  if redis.call('EXISTS', key('request', id)) == 0 then
    redis.call('ZREM', key('requests'), id)
  elseif redis.call('SET', key('turn', id), '', 'NX', 'PX', ARGV[1]) then
    return redis.call('GET', key('request', id))
  end
end
