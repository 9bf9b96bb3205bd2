# Two pods both listen on port 80, and each sees the other's address. A closed port refuses.
web a; web b; all_ready a b
{ answer ask a "$(pod_ip b)"; answer ask b "$(pod_ip a)"; answer ask a "$(pod_ip a)"; } | named
answer refused a "$(pod_ip b)" 81
exit # The kubelet answers:
b sees <a>
a sees <b>
a sees <a>
Connection refused
