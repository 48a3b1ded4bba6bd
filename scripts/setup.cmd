@echo off
rem Makes .venv ready, with the development tools if the first argument is `dev`. Quick when it is ready already.
setlocal
rem Or cmd would take a py.bat or python.bat of the caller's folder.
set NoDefaultCurrentDirectoryInExePath=1
set "JACE_SETUP="
for %%p in (py python python3) do if not defined JACE_SETUP (
  call %%p -I -c "import sys; sys.exit(min(sys.version_info[:2], (3, 11)) != (3, 11))" >nul 2>nul
  if not errorlevel 1 set "JACE_SETUP=%%p"
)
if not defined JACE_SETUP (
  echo Jace needs Python 3.11 or newer, and none is on the PATH. 1>&2
  exit /b 1
)
call %JACE_SETUP% -I "%~dp0environment.py" %* <nul 1>&2
exit /b %errorlevel%
