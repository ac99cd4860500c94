#include "rootfs/inputs/system_config.h"

#include "util/files.h"
#include "util/text.h"

#include <fnmatch.h>
#include <nettle/base16.h>
#include <nettle/md5.h>

/* Tables that programs generate from what is installed, and settings with no place for a secret. */
static const char *const public_paths[] = {
    "/etc/alternatives",
    "/etc/chromium.d",
    "/etc/debian_version",
    "/etc/dpkg/origins/default",
    "/etc/fonts",
    "/etc/fpc*.cfg",
    "/etc/java-*",
    "/etc/ld.so.cache",
    "/etc/ld.so.conf",
    "/etc/ld.so.conf.d",
    "/etc/mailcap",
    "/etc/maven/logging",
    "/etc/maven/m2.conf",
    "/etc/mime.types",
    "/etc/papersize",
    "/etc/protocols",
    "/etc/services",
    "/etc/sgml",
    "/etc/shells",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
    "/etc/terminfo",
    "/etc/texmf/web2c",
    "/etc/xml",
    /* Links under /usr or /etc lead to these. */
    "/var/lib/aspell",
    "/var/lib/ghc/package.conf.d",
    "/var/lib/ghostscript",
    "/var/lib/sgml-base/supercatalog",
    "/var/lib/texmf",
    /* As other distributions than Debian name them. */
    "/etc/ca-certificates/extracted",
    "/etc/crypto-policies/back-ends",
    "/etc/m2.conf",
    "/etc/pki/ca-trust/extracted",
    "/etc/pki/tls/cert.pem",
    "/etc/pki/tls/certs",
    "/etc/pki/tls/openssl.cnf",
    "/etc/ssl/cert.pem",
};

/* A package's script copies these into /etc, so dpkg has no checksum. The original is taken. */
static const struct {
    const char *path, *original;
} copied_by_scripts[] = {
    {"etc/R/Renviron", "/usr/lib/R/etc/Renviron.ucf"},
    {"etc/inputrc", "/usr/share/readline/inputrc"},
    {"etc/postgresql-common/createcluster.conf", "/usr/share/postgresql-common/createcluster.conf"},
};

/* Names in /etc that stay out even as they were shipped. */
static const char *const withheld[] = {
    /* Accounts and privilege */
    "@(adduser.conf|deluser.conf|login.defs|pam.*|security|selinux|apparmor*|polkit-1)",
    "@(sudo*|doas*|sssd|krb5*|ldap|openldap|nsswitch.conf|passwd*|group*|*shadow*)",
    /* The machine's services */
    "@(*cron*|at.*|init|init.d|rc*.d|default|systemd|runit|sv|udev|kernel|grub*|initramfs-tools)",
    "@(mod*.d|sysctl*|logrotate*|logcheck|rsyslog*|update-motd.d|trialbox|slurm*|munge)",
    /* The network */
    "@(host*|resolv*|gai.conf|network*|Network*|netplan|dhcp*|ppp|ufw|nftables*|ssh|debuginfod)",
    /* Where a site's own package would name its mirrors and proxies, perhaps with passwords */
    "@(apt|environment*|profile*|pip.conf|npmrc|conda|gitconfig|docker|containers)",
};

void system_config_find_public(glob_t *found) {
    for (size_t i = 0; i < LENGTH(public_paths); i++)
        glob(public_paths[i], found->gl_pathc ? GLOB_APPEND : 0, nullptr, found);
}

static bool is_wanted(const char *path) {
    const char *inner = path_within(path, "/etc");
    if (!inner || !entry_path_is_valid(inner))
        return false;
    for (size_t i = 0; i < LENGTH(withheld); i++)
        if (fnmatch(withheld[i], inner, FNM_EXTMATCH | FNM_PATHNAME | FNM_LEADING_DIR) == 0)
            return false;
    return true;
}

/* Whether it is a plain file that everyone can reach and read, by no link. */
static bool is_public_file(const char *path) {
    AUTO_FREE char *above = copy_text(path);
    struct stat status;
    if (lstat(path, &status) < 0 || !S_ISREG(status.st_mode) || !(status.st_mode & S_IROTH) ||
        access(path, R_OK) < 0)
        return false;
    for (char *slash; (slash = strrchr(above, '/')) > above;) {
        *slash = '\0';
        if (lstat(above, &status) < 0 || !S_ISDIR(status.st_mode) || !(status.st_mode & S_IXOTH))
            return false;
    }
    return true;
}

static bool has_checksum(const char *path, const char *md5) {
    AUTO_BUFFER text = {};
    struct md5_ctx hash;
    uint8_t bytes[MD5_DIGEST_SIZE];
    char digits[2 * sizeof bytes + 1] = "";
    if (!file_read(path, GIB, &text, IGNORED))
        return false;
    md5_init(&hash);
    md5_update(&hash, text.length, (const uint8_t *)buffer_text(&text));
    md5_digest(&hash, sizeof bytes, bytes);
    base16_encode_update(digits, sizeof bytes, bytes);
    return same_text(digits, md5);
}

/* `line` is "PATH MD5". It has a further word if the package no longer has the file. */
static bool add_if_unchanged(Staging *staging, char *line, Error *error) {
    char *space = strrchr(line, ' ');
    if (!space)
        return true;
    *space = '\0';
    return !is_wanted(line) || !is_public_file(line) || !has_checksum(line, space + 1) ||
           tree_walk(AT_FDCWD, line, line + 1, staging_add_visit, staging, error);
}

bool system_config_add_shipped(Staging *staging, Error *error) {
    AUTO_BUFFER status = {};
    if (access(DPKG_STATUS, R_OK) < 0)
        return true;
    bool ok = file_read(DPKG_STATUS, GIB, &status, error), in_list = false;
    for (size_t i = 0; ok && i < LENGTH(copied_by_scripts); i++)
        ok = !is_public_file(copied_by_scripts[i].original) ||
             tree_walk(AT_FDCWD, copied_by_scripts[i].original, copied_by_scripts[i].path,
                       staging_add_visit, staging, error);
    for (char *rest = status.data, *line; ok && (line = strsep(&rest, "\n"));) {
        if (*line != ' ')
            in_list = same_text(line, "Conffiles:");
        else if (in_list)
            ok = add_if_unchanged(staging, line + 1, error);
    }
    return ok;
}
