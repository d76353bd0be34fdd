"""What takes a second user or group, which only the guest is sure to have."""

from reports import assert_verified


def test_processes_of_different_users_share_no_memory(guest, prefix):
    output = guest.script(f"""
        mkdir -p /run/other && cp {prefix}/bin/weft_perftest {prefix}/lib/libweft.so.1 /run/other
        setpriv --reuid=65534 env LD_LIBRARY_PATH=/run/other /run/other/weft_perftest &
        weft_perftest 127.0.0.1 -t am_bw -n 10 --verify && wait""", env={"WEFT_TLS": "sm,tcp"})
    assert_verified(output, "tcp")


def test_a_setgid_program_takes_no_setting_from_its_environment(guest, prefix):
    output = guest.script(f"install -g 65534 -m 2755 {prefix}/bin/weft_info /run/setgid && /run/setgid -c",
                          env={"WEFT_TLS": "tcp"})
    assert "WEFT_TLS=all\n" in output
