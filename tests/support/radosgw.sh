#!/usr/bin/env bash
# radosgw.sh FOLDER PID MONITOR_PORT PORT: runs a Ceph of one disk in memory, until the process PID has ended.
folder=$1 owner=$2 monitor=127.0.0.1:$3 gateway=127.0.0.1:$4
exec >"$folder/output" 2>&1
trap 'kill -KILL $(jobs -p); wait; rm -rf "$folder"' EXIT

cluster=$(cat /proc/sys/kernel/random/uuid)
mkdir "$folder"/{mon,osd,run}
export CEPH_CONF=$folder/ceph.conf
cat >"$CEPH_CONF" <<END
[global]
fsid = $cluster
mon host = v2:$monitor
public addr = 127.0.0.1
cluster addr = 127.0.0.1
auth cluster required = none
auth service required = none
auth client required = none
ms mon client mode = crc
osd pool default size = 1
osd pool default pg num = 1
osd pool default pgp num = 1
osd pool default pg autoscale mode = off
osd crush chooseleaf type = 0
osd objectstore = memstore
osd op queue = wpq
memstore device bytes = 2147483648
mon data avail crit = 0
paxos propose interval = 0.02
run dir = $folder/run
admin socket =
crash dir = $folder/run
log file = $folder/output
mon cluster log file = $folder/output
mon data = $folder/mon
osd data = $folder/osd
rgw data = $folder/run
rgw frontends = beast endpoint=$gateway
rgw thread pool size = 16
rgw override bucket index max shards = 1
rgw enable gc threads = false
rgw enable lc threads = false
END

start() {
  monmaptool --create --addv a "[v2:$monitor]" --fsid "$cluster" "$folder/monmap" &&
    ceph-mon -i a --mkfs --monmap "$folder/monmap" || return
  ceph-mon -f -i a --public-addr "v2:$monitor" &
  timeout 120 ceph osd create && ceph-osd -i 0 --mkfs || return
  ceph-osd -f -i 0 &
  timeout 120 radosgw-admin user create --uid test --display-name test --max-buckets 0 \
    --access-key "$AWS_ACCESS_KEY_ID" --secret-key "$AWS_SECRET_ACCESS_KEY" || return
  radosgw -f -n client.rgw &
  for _ in {1..600}; do
    curl -sf --noproxy '*' --max-time 5 "http://$gateway" && return
    sleep 0.2
  done
  return 1
}

if start; then
  echo "http://$gateway" >"$folder/ready" && mv "$folder/ready" "$folder/endpoint"
else
  touch "$folder/failed"
fi
tail --pid="$owner" --sleep-interval=0.2 -f /dev/null
