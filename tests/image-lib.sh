# shellcheck shell=bash
# For scripts that need an image. Source it after lib.sh or run-lib.sh.

# tiny_root DIR makes a root file system of busybox, with the accounts root, service (70) and nobody.
tiny_root() {
	mkdir -p "$1"/{usr/bin,etc,root,home,var} && mkdir -m 1777 "$1/tmp" && ln -s usr/bin "$1/bin" &&
		cp -p /bin/busybox "$1/usr/bin" &&
		/bin/busybox --list | perl -lne 'BEGIN { chdir shift } symlink "busybox", $_' "$1/usr/bin" &&
		printf '%s\n' root:x:0:0::/root:/bin/sh service:x:70:70::/var/service:/bin/sh \
			nobody:x:65534:65534::/:/bin/false >"$1/etc/passwd" &&
		printf '%s\n' root:x:0: staff:x:50:service service:x:70: nogroup:x:65534: >"$1/etc/group"
}

# tiny_image [NAME [UID]] gives $ADA, or that user, the image of tiny_root, named "tiny" by default.
# It has a folder /var/service (0700) and a file "secret" (0600) in it, which belong to service.
tiny_image() {
	local root=/media/tiny
	if [ ! -e $root.tar ]; then
		tiny_root $root && install -d -m 700 -o 70 -g 70 $root/var/service &&
			echo hidden | install -m 600 -o 70 -g 70 /dev/stdin $root/var/service/secret &&
			tar -C $root --numeric-owner -cf $root.tar . || return
	fi
	as "${2:-$ADA}" trialbox image import $root.tar "${1:-tiny}" >/dev/null
}

# layer_of IMAGE prints the folder of one of $ADA's images.
layer_of() {
	realpath -e "$STORE/$ADA/images/${1//\//%}"
}
