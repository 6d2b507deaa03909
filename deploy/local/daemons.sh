# shellcheck shell=bash
# Starts etcd, the API server and other daemons, with their state in $RUN and their logs in $LOGS.

declare -A DAEMONS COMMANDS
start() {
  "$@" &>>"$LOGS/$1.log" &
  DAEMONS[$1]=$! COMMANDS[$1]=${*@Q}
  echo $! >"$RUN/$1.pid"
}

# Starts each daemon again when it has ended, for ever.
supervise() {
  local name
  while sleep 1; do
    for name in "${!DAEMONS[@]}"; do kill -0 "${DAEMONS[$name]}" 2>/dev/null || eval "start ${COMMANDS[$name]}"; done
  done
}

# await WHAT COMMAND...
await() {
  local name deadline=$((SECONDS + ${START_TIMEOUT:-120}))
  until "${@:2}" &>/dev/null; do
    for name in "${!DAEMONS[@]}"; do
      kill -0 "${DAEMONS[$name]}" 2>/dev/null || die "$name exited: $(tail -n 3 "$LOGS/$name.log")"
    done
    ((SECONDS < deadline)) || die "timed out waiting for $1"
    sleep 0.25
  done
}

# certificate NAME SUBJECT [OPENSSL_ARGUMENT...]
certificate() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 90 \
    -keyout "$RUN/$1.key" -out "$RUN/$1.crt" -subj "$2" "${@:3}" 2>>"$LOGS/openssl.log"
}

signed() { certificate "$@" -CA "$RUN/ca.crt" -CAkey "$RUN/ca.key" -addext 'basicConstraints=critical,CA:FALSE'; }

# kubeconfig NAME SUBJECT SERVER: writes $RUN/NAME.kubeconfig.
kubeconfig() {
  signed "$1" "$2"
  install -m 600 /dev/stdin "$RUN/$1.kubeconfig" <<END
apiVersion: v1
kind: Config
clusters: [{name: local, cluster: {server: "$3", certificate-authority: "$RUN/ca.crt"}}]
users: [{name: user, user: {client-certificate: "$RUN/$1.crt", client-key: "$RUN/$1.key"}}]
contexts: [{name: local, context: {cluster: local, user: user}}]
current-context: local
END
}

# start_control_plane IP FIRST_PORT ETCD_DIR [API_SERVER_ARGUMENT...]: takes three ports, and sets KUBECONFIG.
start_control_plane() {
  local ip=$1 port=$2 etcd=http://127.0.0.1:$(($2 + 1)) peer=http://127.0.0.1:$(($2 + 2))
  certificate ca /CN=local
  signed server /CN=server -addext "subjectAltName=IP:$ip,IP:10.96.0.1,DNS:kubernetes.default.svc.cluster.local"
  kubeconfig admin /O=system:masters/CN=admin "https://$ip:$port"
  export KUBECONFIG=$RUN/admin.kubeconfig
  openssl ecparam -genkey -name prime256v1 -noout -out "$RUN/tokens.key"

  start etcd --data-dir "$3" --listen-client-urls "$etcd" --advertise-client-urls "$etcd" \
    --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" --initial-cluster "default=$peer"
  start kube-apiserver --etcd-servers "$etcd" --bind-address "$ip" --secure-port "$port" \
    --service-cluster-ip-range 10.96.0.0/16 --authorization-mode RBAC \
    --enable-admission-plugins OwnerReferencesPermissionEnforcement \
    --tls-cert-file "$RUN/server.crt" --tls-private-key-file "$RUN/server.key" --client-ca-file "$RUN/ca.crt" \
    --service-account-issuer https://kubernetes.default.svc.cluster.local \
    --service-account-key-file "$RUN/tokens.key" --service-account-signing-key-file "$RUN/tokens.key" "${@:4}"
  await "the API server" kubectl get --raw /readyz
}
