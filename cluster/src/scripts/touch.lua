-- Renews the expiry of an experiment's keys. Returns its version.
local name = ARGV[1]
renew_expiry(name)
return version_of(name)
